/* `weir approve` on a terminal. A prompt stays on the screen until the person has dealt with it, so
 * what they type can never land on another. */
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <termios.h>

#include "broker/approval/show.h"
#include "broker/cli/approve.h"
#include "broker/cli/log/screen.h"
#include "common/file.h"
#include "common/members.h"
#include "common/path.h"

#define QUESTION "Allow it? y once, 10m for a time, n [reason], s skip, q quit, ? more: "
#define HELP                                                                                    \
    "  y           allow this request once\n"                                                   \
    "  10m         allow this very request for so long: 90s, 10m, 2h\n"                         \
    "  10m rules   allow, for so long, all that only these rules are against,\n"                \
    "              for this agent and workspace\n"                                              \
    "  n [reason]  refuse it, and tell the agent the reason\n"                                  \
    "  s           leave it waiting\n"                                                          \
    "The agent chose what follows a bar. \\n, \\xNN and \\u{NNNN} stand for what is not plain " \
    "ASCII.\n"

enum {
    LOOK_EVERY_MILLISECONDS = 100,
    LINE_BYTES = 4096, /* the most that a terminal's line can hold */
};

/* What was typed before the question was on the screen is not an answer to it. */
static bool read_line(char line[LINE_BYTES + 1])
{
    fflush(stdout);
    tcdrain(STDOUT_FILENO);
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs(QUESTION, stdout);
    fflush(stdout);
    ssize_t size = read(STDIN_FILENO, line, LINE_BYTES);
    if (size <= 0 || line[size - 1] != '\n')
        return false;
    line[size] = '\0';
    return true;
}

/* A bare number is more likely a prompt's id than a time. */
enum choice approve_understand(char *line, struct answer *answer)
{
    for (char *end = line + strlen(line); end > line && strchr(" \t\r\n", end[-1]);)
        *--end = '\0';
    char *rest = line + strspn(line, " ");
    const char *word = strsep(&rest, " ");
    rest = rest ? rest + strspn(rest, " ") : NULL;
    if (string_equal(word, "n") || string_equal(word, "no")) {
        answer->reason = rest;
        return CHOICE_ANSWER;
    }
    answer->allow = true;
    if (word[strspn(word, "0123456789")] && (answer->milliseconds = approve_parse_time(word))) {
        answer->scope = rest;
        return CHOICE_ANSWER;
    }
    if (rest)
        return CHOICE_UNCLEAR;
    if (string_equal(word, "y") || string_equal(word, "yes"))
        return CHOICE_ANSWER;
    return string_equal(word, "s")   ? CHOICE_SKIP
           : string_equal(word, "q") ? CHOICE_QUIT
                                     : CHOICE_UNCLEAR;
}

/* Returns false once the person quits. */
static bool ask(struct desk *desk, json_t *prompt, const char *by)
{
    cleanup_buffer struct buffer text = {0};
    show_prompt(&text, prompt, screen_columns());
    printf("\n%s", text.data);
    int64_t id = number_in(prompt, "id");
    for (char line[LINE_BYTES + 1]; read_line(line);) {
        struct answer answer = {.signature = {"terminal", by}};
        struct error err;
        enum choice choice = approve_understand(line, &answer);
        if (choice == CHOICE_UNCLEAR) {
            fputs(HELP, stdout);
            continue;
        }
        if (choice != CHOICE_ANSWER || approve_answer(desk, id, &answer, &err))
            return choice != CHOICE_QUIT;
        report("%s", err.message);
        if (err.code == DESK_NOT_FOUND)
            return true;
    }
    putchar('\n');
    return false;
}

/* Notes it in `seen`. */
static json_t *first_unseen(json_t *prompts, json_t *seen)
{
    for (size_t i = 0; i < json_array_size(prompts); i++) {
        json_t *prompt = json_array_get(prompts, i);
        cleanup_buffer struct buffer name = {0};
        buffer_printf(&name, "%lld %s", (long long)number_in(prompt, "id"),
                      json_string_value(json_object_get(prompt, "history")));
        if (!json_object_get(seen, name.data) &&
            json_object_set_new(seen, name.data, json_true()) == 0)
            return prompt;
    }
    return NULL;
}

static bool runs_a_session(const char *process, struct arena *arena)
{
    static const char *const verbs[] = {"run", "session", "mcp", NULL};
    cleanup_buffer struct buffer line = {0};
    struct error ignored;
    if (!file_read(AT_FDCWD, arena_printf(arena, "%s/cmdline", process), 8 << 20, &line, &ignored))
        return false;
    const char *program = buffer_string(&line);
    return strlen(program) < line.size &&
           string_equal(path_name(program), program_invocation_short_name) &&
           string_is_among(program + strlen(program) + 1, verbs);
}

/* A session in the background of this terminal could draw over a prompt. */
static bool check_terminal_is_own(struct error *err)
{
    cleanup_arena struct arena arena = {0};
    pid_t leader = tcgetsid(STDOUT_FILENO);
    CLEANUP(globfree) glob_t processes = {0};
    if (leader <= 0 || glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes) != 0)
        return true;
    for (size_t i = 0; i < processes.gl_pathc; i++) {
        const char *process = processes.gl_pathv[i];
        if (getsid(strtol(path_name(process), NULL, 10)) == leader &&
            runs_a_session(process, &arena))
            return fail(err,
                        "the session of process %s can write to this terminal, so its agent could "
                        "imitate a prompt. Run `weir approve` in another terminal",
                        path_name(process));
    }
    return true;
}

static bool has_hung_up_after_pause(void)
{
    return poll(&(struct pollfd){STDIN_FILENO}, 1, LOOK_EVERY_MILLISECONDS) > 0;
}

bool approve_converse(struct desks *desks, bool wait, const char *by, struct error *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(err, "this is not a terminal. A script can use `weir approve list --json`, "
                         "`weir approve allow ID` and `weir approve deny ID`");
    json_auto_t *seen = json_object();
    for (bool idle = false;;) {
        json_auto_t *prompts =
            desks_refresh(desks, err) ? desks_list(desks, desk_prompts, err) : NULL;
        if (!prompts)
            return false;
        json_t *prompt = first_unseen(prompts, seen);
        if (prompt && !check_terminal_is_own(err))
            return false;
        if (prompt && idle)
            putchar('\a');
        if (!prompt && !idle)
            printf("Nothing %swaits for approval. %s\n", json_object_size(seen) ? "else " : "",
                   wait ? "Watching for more; Ctrl-C stops." : "--wait stays for more.");
        fflush(stdout);
        idle = !prompt;
        if (prompt ? !ask(desks_source(desks, prompt), prompt, by)
                   : !wait || has_hung_up_after_pause())
            return true;
    }
}
