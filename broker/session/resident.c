#include "broker/session/resident.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "broker/api/client.h"
#include "broker/child.h"
#include "broker/cli/rows.h"
#include "broker/history/encoding.h"
#include "common/file.h"
#include "common/members.h"
#include "common/path.h"
#include "common/process.h"

enum {
    MOST_LOG_BYTES = 256 << 10,
    MOST_NEWS_BYTES = 4 << 20,
};

static bool claim_name(struct registration *claim, const struct session_options *options,
                       const char *name, struct arena *arena, struct error *err)
{
    const struct workspace *workspace = options->workspace;
    return registry_claim(claim, workspace->state_root, name, path_name(workspace->root), arena,
                          err);
}

bool session_run_named(const struct session_options *options, const char *name, int *exit_status,
                       struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct registration claim;
    struct session_options named = *options;
    named.registration = &claim;
    return claim_name(&claim, options, name, &arena, err) && session_run(&named, exit_status, err);
}

bool session_print(int fd, json_t *info, bool as_json, struct error *err)
{
    cleanup_buffer struct buffer json = {0};
    cleanup_buffer struct buffer line = {0};
    encode_json(&json, info);
    if (as_json)
        json_add_for_terminal(&line, buffer_span(&json));
    else
        buffer_add_string(&line, json_string_value(json_object_get(info, "name")));
    buffer_add_char(&line, '\n');
    return fd_write_all(fd, buffer_span(&line), err) ||
           fail_within(err, "cannot print the session");
}

static bool print_name(struct starter *starter, json_t *info, struct error *err)
{
    return session_print(starter->output, info, false, err);
}

static bool print_info(struct starter *starter, json_t *info, struct error *err)
{
    return session_print(starter->output, info, true, err);
}

bool session_run_attached(const struct session_options *options, const char *name, bool as_json,
                          struct error *err)
{
    cleanup_fd int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, FIRST_GIVEN_FD);
    cleanup_fd int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, FIRST_GIVEN_FD);
    if (input < 0 || output < 0)
        return fail_errno(err, "cannot keep the standard streams");
    struct stat status;
    if (fstat(input, &status) < 0 ||
        !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(input)))
        return fail(err, "an attached session ends when its input does, so that must be a pipe, a "
                         "socket or a terminal");
    struct starter starter = {input, output, as_json ? print_info : print_name};
    struct session_options attached = *options;
    attached.starter = &starter;
    int ignored;
    return release_standard_streams(0, err) && session_run_named(&attached, name, &ignored, err);
}

/* Sends the starter `news`, which it takes, and all that the log holds. */
static bool send_news(struct starter *starter, json_t *news, struct error *err)
{
    cleanup_buffer struct buffer log = {0};
    if (lseek(STDERR_FILENO, 0, SEEK_SET) == 0 &&
        fd_read_all(STDERR_FILENO, MOST_NEWS_BYTES, &log, err) && ftruncate(STDERR_FILENO, 0) == 0)
        json_object_set_new(news, "log", wire_from_text(buffer_string(&log)));
    cleanup_buffer struct buffer line = {0};
    wire_add_message(&line, news);
    bool sent = fd_write_all(starter->output, buffer_span(&line), err);
    close_fd(&starter->output);
    return sent || fail(err, "the command that started it has gone");
}

static bool send_info(struct starter *starter, json_t *info, struct error *err)
{
    return send_news(starter, json_pack("{s:O}", "info", info), err);
}

static bool leave_starter(struct registration *claim, int log, struct starter *starter,
                          struct error *err)
{
    child_reset_signals(0);
    const int kept[] = {claim->folder, claim->listener, starter->output};
    if (dup2(log, STDERR_FILENO) < 0 || !give_descriptors(kept, COUNT_OF(kept), 0))
        return fail_errno(err, "cannot detach the session");
    claim->folder = FIRST_GIVEN_FD;
    claim->listener = FIRST_GIVEN_FD + 1;
    starter->output = starter->lifeline = FIRST_GIVEN_FD + 2;
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        fcntl(FIRST_GIVEN_FD + (int)i, F_SETFD, FD_CLOEXEC);
    report_keep_within(MOST_LOG_BYTES);
    return release_standard_streams(0, err);
}

static _Noreturn void reside(struct session_options options, struct registration *claim, int log,
                             int channel)
{
    struct starter starter = {channel, channel, send_info, .leaves = true};
    options.registration = claim;
    options.starter = &starter;
    struct error err, ignored;
    int status;
    bool ran = leave_starter(claim, log, &starter, &err) && session_run(&options, &status, &err);
    if (!ran && starter.output >= 0)
        send_news(&starter, json_pack("{s:o}", "error", wire_from_text(err.message)), &ignored);
    _exit(ran ? 0 : EXIT_WEIR_FAILED);
}

/* The second fork leaves it no way to gain a controlling terminal. */
static bool fork_resident(const struct session_options *options, struct registration *claim,
                          int log, int channel, struct error *err)
{
    pid_t between = fork();
    if (between == 0) {
        pid_t resident = setsid() < 0 ? -1 : fork();
        if (resident == 0)
            reside(*options, claim, log, channel);
        _exit(resident < 0 ? errno : 0);
    }
    int status = 0;
    if (between > 0) {
        TEMP_FAILURE_RETRY(waitpid(between, &status, 0));
        errno = WEXITSTATUS(status);
    }
    return (between > 0 && !status) || fail_errno(err, "cannot start the session's process");
}

/* Takes `claim`, and returns the channel on which the session says how its start went. */
static int start_resident(const struct session_options *options, struct registration *claim,
                          struct error *err)
{
    cleanup_fd int log = registry_open_log(claim, err);
    cleanup_fd int ours = -1;
    cleanup_fd int theirs = -1;
    if (log < 0 || !child_open_channel(&ours, &theirs, "the session", err) ||
        !fork_resident(options, claim, log, theirs, err)) {
        registry_release(claim, NULL);
        return -1;
    }
    close_fd(&claim->listener);
    close_fd(&claim->folder);
    return take_fd(&ours);
}

json_t *session_detach(const struct session_options *options, const char *name, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct registration claim;
    if (!claim_name(&claim, options, name, &arena, err))
        return NULL;
    cleanup_client struct api_client channel = {start_resident(options, &claim, err)};
    if (channel.socket < 0)
        return NULL;
    cleanup_json json_t *news = NULL;
    while (client_fill(&channel, err) && client_next(&channel, &news, err) && !news)
        continue;
    fputs(text_in(news, "log"), stderr);
    json_t *info = json_object_get(news, "info");
    if (!info)
        error_set(err, "%s",
                  json_string_value(json_object_get(news, "error"))
                      ?: "the session was ended while it was starting");
    return json_incref(info);
}
