#include "vm/setup/tool.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "common/file.h"
#include "common/path.h"
#include "common/process.h"

#define SYSTEM_PATH "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin"

enum {
    MAX_OUTPUT_BYTES = 512 << 20,
    MAX_COMPLAINT_BYTES = 600,
    CHUNK_BYTES = 1 << 16,
};

const char *tool_find(const char *name, struct arena *arena)
{
    return path_find_program(arena, "/", SYSTEM_PATH, name);
}

static sigset_t ending_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ};
    return signals_not_ignored(numbers, COUNT_OF(numbers));
}

sigset_t tool_hold_signals(void)
{
    sigset_t signals = ending_signals(), before;
    sigprocmask(SIG_BLOCK, &signals, &before);
    return before;
}

void tool_release_signals(const sigset_t *mask)
{
    sigprocmask(SIG_SETMASK, mask, NULL);
}

/* The rest is kept, for apt's proxies and settings. */
static char *const *environment(const char *const *given, struct arena *arena)
{
    size_t count = 0;
    while (given[count])
        count++;
    const char **kept = arena_new(arena, const char *, count + 3), **next = kept;
    *next++ = "PATH=" SYSTEM_PATH;
    *next++ = "LC_ALL=C";
    for (const char *const *variable = given; *variable; variable++) {
        if (!starts_with(*variable, "PATH=") && !starts_with(*variable, "LC_ALL="))
            *next++ = *variable;
    }
    return (char *const *)kept;
}

struct child {
    pid_t pid; /* it leads a process group */
    int output;
    int errors;
    struct buffer complaint;
};

static void child_free(struct child *child)
{
    close_fd(&child->output);
    close_fd(&child->errors);
    buffer_free(&child->complaint);
}

static int open_pipe(int *reading)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *reading = ends[0];
    return ends[1];
}

static bool start(struct child *child, const struct tool_run *run, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *program = tool_find(run->argv[0], &arena);
    if (!program) {
        error_set(err, "%s is not installed; install the package %s", run->argv[0], run->package);
        err->code = ENOENT;
        return false;
    }
    cleanup_fd int input = run->input_file ? open(run->input_file, O_RDONLY | O_CLOEXEC)
                                           : memfd_create("input", MFD_CLOEXEC);
    cleanup_fd int output = run->output ? open_pipe(&child->output) : -1;
    cleanup_fd int errors = open_pipe(&child->errors);
    if (input < 0 || errors < 0 || (run->output && output < 0) ||
        !fd_write_all(input, run->input, err) || lseek(input, 0, SEEK_SET) < 0)
        return fail_errno(err, "cannot run %s", program);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    if (run->output)
        posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&files, run->folder ?: "/");
    const char *const *variables = run->environment ?: (const char *const *)environ;
    int failure =
        spawn_with_default_signals(&child->pid, program, &files, POSIX_SPAWN_SETSID,
                                   (char *const *)run->argv, environment(variables, &arena));
    posix_spawn_file_actions_destroy(&files);
    errno = failure;
    return !failure || fail_errno(err, "cannot run %s", program);
}

/* Closes the pipe at its end. */
static void take(int *pipe, struct buffer *kept)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(*pipe, buffer_reserve(kept, CHUNK_BYTES), CHUNK_BYTES));
    buffer_resize(kept, kept->size + (got > 0 ? got : 0));
    if (got <= 0)
        close_fd(pipe);
}

static bool collect(struct child *child, const struct tool_run *run, struct error *err)
{
    sigset_t signals = ending_signals();
    cleanup_fd int interruption = signalfd(-1, &signals, SFD_CLOEXEC);
    while (child->output >= 0 || child->errors >= 0) {
        struct pollfd ready[] = {
            {interruption, POLLIN}, {child->output, POLLIN}, {child->errors, POLLIN}};
        if (interruption < 0 || TEMP_FAILURE_RETRY(poll(ready, COUNT_OF(ready), -1)) < 0)
            return fail_errno(err, "cannot wait for %s", run->argv[0]);
        errno = EINTR;
        if (ready[0].revents)
            return fail_errno(err, "%s", run->argv[0]);
        if (run->output && ready[1].revents)
            take(&child->output, run->output);
        if (ready[2].revents)
            take(&child->errors, &child->complaint);
        if (child->complaint.size > MAX_COMPLAINT_BYTES)
            buffer_resize(&child->complaint, MAX_COMPLAINT_BYTES);
        if (run->output && run->output->size > MAX_OUTPUT_BYTES)
            return fail(err, "%s wrote more than the limit of %d bytes", run->argv[0],
                        MAX_OUTPUT_BYTES);
    }
    return true;
}

/* Its own children have gone too once they have all closed stderr. */
static void stop(struct child *child)
{
    kill(-child->pid, SIGKILL);
    while (child->errors >= 0)
        take(&child->errors, &child->complaint);
}

bool tool_run(const struct tool_run *run, struct error *err)
{
    CLEANUP(child_free) struct child child = {.output = -1, .errors = -1};
    if (!start(&child, run, err))
        return false;
    bool collected = collect(&child, run, err);
    if (!collected)
        stop(&child);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(child.pid, &status, 0));
    if (!collected || status == 0 || (run->may_find_nothing && status == W_EXITCODE(1, 0)))
        return collected;
    struct span said = buffer_span(&child.complaint);
    while (said.size && strchr(" \n", said.data[said.size - 1]))
        said.size--;
    return said.size ? fail(err, "%.*s", SPAN_ARG(said)) : fail(err, "%s failed", run->argv[0]);
}
