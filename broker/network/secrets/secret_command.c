#include "broker/network/secrets/secret_command.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "broker/network/secrets/secret_text.h"
#include "common/process.h"

enum {
    PATIENCE_SECONDS = 30,
    ERROR_BYTES_KEPT = 2048,
};

/* Returns its wait status. Only a command that has exited keeps what it started, such as an agent
 * that remembers a passphrase. */
static int reap(struct secret_command *command, bool exited)
{
    int status = 0;
    if (!exited)
        kill(-command->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(command->pid, &status, 0));
    command->pid = 0;
    unwatch(&command->exited);
    drop_event(&command->timeout);
    unwatch(&command->output_ready);
    unwatch(&command->errors_ready);
    return status;
}

static void conclude(struct secret_command *command, const char *failure)
{
    cleanup_secret struct buffer output = command->output;
    command->output = (struct buffer){0};
    if (!failure)
        buffer_wipe(&command->errors);
    command->on_end(command->context, buffer_span(&output), failure);
}

/* Keeps up to `limit` bytes of what a pipe holds now, and drops the rest. */
static void drain(struct event **pipe, struct buffer *kept, size_t limit)
{
    char chunk[PIPE_BUF];
    ssize_t got = 1;
    for (size_t total = 0; *pipe && got > 0 && total <= MAX_SOURCE_BYTES; total += got) {
        if ((got = read(event_get_fd(*pipe), chunk, sizeof chunk)) > 0)
            buffer_add(kept, chunk, MIN((size_t)got, limit - kept->size));
        else if (got == 0 || errno != EAGAIN)
            unwatch(pipe);
    }
    explicit_bzero(chunk, sizeof chunk);
}

/* Returns false if that has ended the run. */
static bool take_output(struct secret_command *command)
{
    drain(&command->output_ready, &command->output, MAX_SOURCE_BYTES + 1);
    drain(&command->errors_ready, &command->errors, ERROR_BYTES_KEPT);
    if (command->output.size <= MAX_SOURCE_BYTES)
        return true;
    struct error why;
    error_set(&why, "its command printed more than the limit of %d bytes", MAX_SOURCE_BYTES);
    reap(command, false);
    conclude(command, why.message);
    return false;
}

static void on_output(int fd, short what, void *command)
{
    (void)fd, (void)what;
    take_output(command);
}

/* The pipes need not close, since something that the command started may hold them. */
static void on_exited(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct secret_command *command = argument;
    if (!take_output(command))
        return;
    int status = reap(command, true);
    struct error why;
    if (WIFSIGNALED(status))
        error_set(&why, "its command was ended by signal %d", WTERMSIG(status));
    else
        error_set(&why, "its command exited with status %d", WEXITSTATUS(status));
    conclude(command, status ? why.message : NULL);
}

static void on_timeout(int fd, short what, void *command)
{
    (void)fd, (void)what;
    struct error why;
    error_set(&why, "its command did not finish within %d seconds", PATIENCE_SECONDS);
    reap(command, false);
    conclude(command, why.message);
}

/* In a session of its own, a prompt for a password fails at once, and no key of the terminal
 * reaches it. Returns 0 or an errno. */
static int spawn(pid_t *pid, const char *line, struct command_place place, int output, int errors)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&files, place.folder);

    cleanup_arena struct arena arena = {0};
    char *argv[] = {"sh", "-c", "--", (char *)line, NULL};
    int failure = spawn_with_default_signals(pid, "/bin/sh", &files, POSIX_SPAWN_SETSID, argv,
                                             source_environment(place, &arena));
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

/* Returns the end to write to, or -1. */
static int open_pipe(struct secret_command *command, struct event **event, struct event_base *base,
                     struct error *err)
{
    int ends[2] = {-1, -1};
    if (pipe2(ends, O_CLOEXEC) == 0)
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (!(*event = watch_fd(base, ends[0], on_output, command, err)))
        close_fd(&ends[1]);
    return ends[1];
}

static bool start(struct secret_command *command, const char *line, struct command_place place,
                  struct event_base *base, struct error *err)
{
    cleanup_fd int output = open_pipe(command, &command->output_ready, base, err);
    cleanup_fd int errors = open_pipe(command, &command->errors_ready, base, err);
    if (output < 0 || errors < 0)
        return false;
    pid_t pid;
    if ((errno = spawn(&pid, line, place, output, errors)))
        return fail_errno(err, "cannot run /bin/sh in %s", place.folder);
    command->pid = pid;
    command->exited = watch_process(base, pid, on_exited, command, err);
    command->timeout = evtimer_new(base, on_timeout, command);
    evtimer_add(command->timeout, &(struct timeval){PATIENCE_SECONDS});
    return command->exited;
}

bool secret_command_start(struct secret_command *command, const char *line,
                          struct command_place place, struct event_base *base, struct error *err)
{
    buffer_wipe(&command->errors);
    buffer_reserve(&command->errors, ERROR_BYTES_KEPT); /* growing would leave copies behind */
    buffer_reserve(&command->output, MAX_SOURCE_BYTES + 1);
    if (start(command, line, place, base, err))
        return true;
    secret_command_free(command);
    return fail_within(err, "its command did not start");
}

void secret_command_free(struct secret_command *command)
{
    if (command->pid)
        reap(command, false);
    unwatch(&command->output_ready);
    unwatch(&command->errors_ready);
    buffer_wipe(&command->output);
    buffer_wipe(&command->errors);
}
