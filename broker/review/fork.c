#include "broker/review/fork.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "broker/api/wire.h"
#include "broker/review/durability.h"
#include "broker/review/git/base.h"
#include "broker/review/snapshots.h"
#include "broker/review/store.h"
#include "broker/session/registry.h"
#include "common/file.h"
#include "common/path.h"
#include "common/process.h"

enum {
    MOST_SETTINGS_BYTES = 64 << 20,
    MOST_OUTPUT_BYTES = 4 << 20,
};

/* The settings are the working directory, and then for each option its name, its value and, if
 * that named a pipe, what was read from it. */
static void put_option(struct buffer *out, const char *name, const char *value, struct span piped)
{
    if (!value)
        return;
    buffer_put_string(out, name);
    buffer_put_string(out, value);
    buffer_put_bytes(out, piped);
}

static void put_file(struct buffer *out, const char *name, const char *typed,
                     const struct session_options *options)
{
    cleanup_arena struct arena arena = {0};
    const char *path = typed ? path_absolute(&arena, options->workspace->cwd, typed) : "";
    struct span piped = SPAN("");
    VEC_EACH (input, &options->config->inputs) {
        if (!input->source.location && string_equal(input->source.path, path))
            piped = input->source.text.size ? input->source.text : SPAN("\n");
    }
    put_option(out, name, typed, piped);
}

bool fork_save_settings(const struct review *review, const struct session_options *options,
                        struct error *err)
{
    const struct config_flags *flags = &options->config->flags;
    const char *const plain[][2] = {
        {"workspace", options->workspace->root},
        {"history", options->config->history},
        {"agent", options->agent},
        {"image", flags->image},
        {"isolation", flags->isolation},
        {"accel", flags->accel},
        {"cold", flags->cold ? "" : NULL},
        {"observe", flags->observe ? "" : NULL},
    };
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer out = {0};
    buffer_put_string(&out, options->workspace->cwd);
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        put_option(&out, plain[i][0], plain[i][1], SPAN(""));
    put_file(&out, "config", flags->config, options);
    for (size_t i = 0; i < flags->policies.count; i++)
        put_file(&out, "policy", flags->policies.items[i], options);
    return file_replace(review_path(review, REVIEW_SETTINGS, &arena), 0600, buffer_span(&out), err);
}

struct command_line {
    const char *cwd;
    string_vec words;
};

static void command_line_free(struct command_line *line)
{
    free(line->words.items);
}

/* What came through a pipe becomes a file of the fork's. */
static bool compose(struct command_line *line, const struct review *origin,
                    const struct review *copy, struct arena *arena, struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    if (!file_read(origin->lock, REVIEW_SETTINGS, MOST_SETTINGS_BYTES, &bytes, err))
        return false;
    struct reader reader = {buffer_span(&bytes)};
    line->cwd = arena_string(arena, reader_string(&reader));
    const char *first[] = {"weir", "session", "start", "--review", "--json", "--name", copy->name};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        vec_push(&line->words, first[i]);
    while (reader.rest.size && !reader.failed) {
        const char *name = reader_string(&reader), *value = reader_string(&reader);
        struct span text = reader_bytes(&reader);
        if (path_below(value, origin->folder)) {
            cleanup_buffer struct buffer kept = {0};
            if (!file_read(AT_FDCWD, value, MOST_SETTINGS_BYTES, &kept, err))
                return false;
            text = (struct span){arena_span(arena, buffer_span(&kept)), kept.size};
        }
        if (text.size) {
            value = arena_printf(arena, "%s/%s-%zu", copy->folder, name, line->words.count);
            if (!file_replace(value, 0600, text, err))
                return false;
        }
        vec_push(&line->words, arena_printf(arena, "--%s%s%s", name, *value ? "=" : "", value));
    }
    vec_push(&line->words, NULL);
    return !reader.failed || fail(err, "the settings of %s are damaged", origin->name);
}

static bool claim(struct review *copy, struct fork *fork, const char *origin, struct error *err)
{
    bool is_chosen = fork->name;
    for (int number = 2;; number++) {
        if (!is_chosen)
            fork->name = arena_printf(&fork->arena, "%.54s-%d", origin, number);
        cleanup_json json_t *session = registry_find(fork->state_root, fork->name);
        if (!(session && registry_entry_is_alive(session)) &&
            !review_is_pending(fork->state_root, fork->name) && !string_equal(fork->name, origin)) {
            if (!review_claim(copy, fork->state_root, fork->name, &fork->arena, err))
                return false;
            if (!copy->layers.count)
                return true;
            bool is_blank = review_has(copy, REVIEW_BLANK);
            if (is_blank && !review_remove(copy, err))
                return false;
            review_close(copy);
            if (is_blank) {
                number--;
                continue;
            }
        }
        if (is_chosen)
            return fail(err, "there is a session or review named %s already; choose another name",
                        fork->name);
    }
}

static bool copy_review(struct review *copy, const struct review *origin, const char *from,
                        struct arena *arena, struct error *err)
{
    VEC_EACH (layer, &origin->layers)
        review_add_layer(copy, layer->real, arena);
    copy->began = origin->began;
    /* It is only ever replaced, and need not be there. */
    (void)!linkat(origin->lock, REVIEW_BASELINE, copy->lock, REVIEW_BASELINE, 0);
    bool is_settled;
    return durability_inherit(copy, origin, err) &&
           snapshot_copy_layers(origin, &(struct layer_copy){0}, from,
                                review_path(copy, REVIEW_LAYERS, arena), &is_settled, err) &&
           file_write(copy->lock, FORK_MARK, O_CREAT, 0600, SPAN(""), err) &&
           git_base_copy(origin->folder, copy->folder, err) && review_renew_tree(copy, NULL, err) &&
           review_save(copy, err);
}

/* It may be the child of a process with threads, so it allocates nothing. */
static _Noreturn void become_starter(const struct fork *fork, const struct command_line *line,
                                     const struct overlay *overlay)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    overlay_hand_down_powers();
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if ((!overlay || setns(overlay->outside, CLONE_NEWNS) == 0) &&
        (chdir(line->cwd) == 0 || chdir("/") == 0) && dup2(nothing, STDIN_FILENO) >= 0 &&
        dup2(fork->output, STDOUT_FILENO) >= 0 && dup2(fork->errors, STDERR_FILENO) >= 0 &&
        close_range(FIRST_GIVEN_FD, ~0U, 0) == 0)
        execv("/proc/self/exe", (char *const *)line->words.items);
    _exit(EXIT_WEIR_FAILED);
}

static bool start(struct fork *job, const struct command_line *line, const struct overlay *overlay,
                  struct error *err)
{
    if ((job->output = memfd_create("output", MFD_CLOEXEC)) >= 0 &&
        (job->errors = memfd_create("errors", MFD_CLOEXEC)) >= 0 && (job->starter = fork()) == 0)
        become_starter(job, line, overlay);
    return job->starter > 0 || fail_errno(err, "cannot start the fork's session");
}

bool fork_begin(struct fork *fork, const struct review *origin, const struct overlay *overlay,
                struct error *err)
{
    struct arena *arena = &fork->arena;
    fork->output = fork->errors = -1;
    CLEANUP(review_close) struct review copy = {0};
    CLEANUP(command_line_free) struct command_line line = {0};
    struct snapshot from = {.folder = review_path(origin, REVIEW_LAYERS, arena)};
    if ((fork->label && !snapshot_find(&from, origin, fork->label, arena, err)) ||
        !claim(&copy, fork, origin->name, err))
        return false;
    struct error late;
    if (compose(&line, origin, &copy, arena, err) &&
        copy_review(&copy, origin, from.folder, arena, err) && start(fork, &line, overlay, err))
        return true;
    if (!review_remove(&copy, &late))
        error_append(err, "; %s", late.message);
    return false;
}

static struct span read_back(int fd, struct buffer *text)
{
    struct error ignored;
    if (lseek(fd, 0, SEEK_SET) < 0 || !fd_read_all(fd, MOST_OUTPUT_BYTES, text, &ignored))
        return SPAN("");
    if (text->size && text->data[text->size - 1] == '\n')
        buffer_resize(text, text->size - 1);
    return buffer_span(text);
}

json_t *fork_finish(struct fork *fork, struct error *err)
{
    TEMP_FAILURE_RETRY(waitpid(fork->starter, NULL, 0));
    cleanup_buffer struct buffer output = {0}, errors = {0};
    struct error late;
    json_t *info = wire_parse(read_back(fork->output, &output), &late);
    if (info)
        return info;
    const char *why = read_back(fork->errors, &errors).size ? errors.data : "it ended at once";
    error_set(err, "the fork did not start: %s", why + (starts_with(why, "weir: ") ? 6 : 0));
    CLEANUP(review_close) struct review copy = {0};
    if (review_lock(&copy, fork->state_root, fork->name, FAIL_IF_LOCKED, &fork->arena, &late) &&
        !copy.is_running && !review_remove(&copy, &late))
        error_append(err, "; %s", late.message);
    return NULL;
}

void fork_free(struct fork *fork)
{
    if (fork->arena.blocks) { /* fork_begin has run */
        close_fd(&fork->output);
        close_fd(&fork->errors);
    }
    arena_free(&fork->arena);
}
