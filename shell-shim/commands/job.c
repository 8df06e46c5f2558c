#include "shell-shim/commands/job.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/file.h"
#include "common/messages/protocol.h"
#include "shell-shim/commands/program.h"
#include "shell-shim/limits/processors.h"
#include "shell-shim/process/lineage.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/filter.h"
#include "shell-shim/sandbox/landlock.h"

bool terminal_create(int *master, int *terminal)
{
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    return (*master = posix_openpt(flags)) >= 0 && unlockpt(*master) == 0 &&
           (*terminal = ioctl(*master, TIOCGPTPEER, flags)) >= 0;
}

bool job_open_terminal(struct job *job, const struct plan *plan, int *master, struct error *err)
{
    *master = job->terminal = -1;
    if (setsid() < 0)
        return fail_errno(err, "cannot start a session");
    if (!plan->terminal_fds)
        return true;

    bool done = terminal_create(master, &job->terminal) && ioctl(job->terminal, TIOCSCTTY, 0) == 0;
    for (int fd = STDIN_FILENO; done && fd <= STDERR_FILENO; fd++)
        done = !(plan->terminal_fds & 1U << fd) || dup2(job->terminal, fd) == fd;
    return done || fail_errno(err, "cannot create the sandbox's terminal");
}

static bool join_terminal(const struct job *job, const struct plan *plan, struct error *err)
{
    bool foreground = job->terminal >= 0 && !plan->start_in_background;
    return (setpgid(0, 0) == 0 && (!foreground || tcsetpgrp(job->terminal, getpid()) == 0)) ||
           fail_errno(err, "cannot give the command a process group");
}

/* Through the host's /dev/null, root could change that device's mode. The sandbox's is read-only.
 */
static bool use_own_devices(struct error *err)
{
    static const char *const devices[] = {PLAIN_DEVICES};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat stream, device;
        if (fstat(fd, &stream) < 0 || !S_ISCHR(stream.st_mode))
            continue;
        for (size_t i = 0; i < COUNT_OF(devices); i++) {
            if (stat(devices[i], &device) < 0 || device.st_rdev != stream.st_rdev)
                continue;
            cleanup_fd int own = open(devices[i], (fcntl(fd, F_GETFL) & O_ACCMODE) | O_CLOEXEC);
            if (own < 0 || dup2(own, fd) < 0)
                return fail_errno(err, "cannot open %s", devices[i]);
            break;
        }
    }
    return true;
}

int job_confine(const struct plan *plan, unsigned dormant_capabilities, struct error *err)
{
    int landlock = landlock_version();
    if (!use_own_devices(err) || !lineage_set(0, 0, 0, err) || !processors_confine(plan, err) ||
        !capabilities_give_up_at_exec(dormant_capabilities, err) ||
        !landlock_confine(plan, landlock, err))
        return -1;
    return filter_install(
        (struct filter_options){.for_root = getuid() == 0,
                                .limits_processors = processors_are_limited(plan),
                                .refuse_unix_datagrams = !landlock_covers_unix_sockets(landlock),
                                .judge_writes = file_rules_name(&plan->file_rules, FILE_WRITE),
                                .judge_deletes = file_rules_name(&plan->file_rules, FILE_DELETE),
                                .judge_renames = file_rules_judge_changes(&plan->file_rules)},
        err);
}

static bool settle_in(const struct job *job, const struct plan *plan, struct error *err)
{
    return join_terminal(job, plan, err) &&
           (chdir(plan->cwd) == 0 || fail_errno(err, "cannot start in %s", plan->cwd));
}

bool job_report_listener(int socket, int listener, const struct error *err)
{
    struct channel shim = channel_over(socket);
    if (listener < 0) {
        queue_message(&shim, MESSAGE_FAILED, NO_NUMBERS, err->message);
    } else {
        channel_attach(&shim, listener);
        queue_message(&shim, MESSAGE_READY, NO_NUMBERS, NULL);
    }
    struct error ignored;
    return channel_flush(&shim, CHANNEL_WAIT, &ignored) && listener >= 0;
}

/* No exec closes the shim's descriptors here. The shim closes its end once it serves lookups. */
static _Noreturn void run_built_in(const struct plan *plan, int shim_fd)
{
    const int shim = STDERR_FILENO + 1;
    char none;
    if (dup2(shim_fd, shim) < 0 || close_range(shim + 1, ~0U, 0) < 0 || read(shim, &none, 1) != 0)
        _exit(EXIT_WEIR_FAILED);
    close(shim);
    _exit(plan->built_in(plan->argv));
}

static _Noreturn void execute(const struct plan *plan, int shim_fd)
{
    /* Not before the listener is sent: see send_piece in channel.c. */
    if (setrlimit(RLIMIT_NOFILE, &plan->open_files) < 0) {
        report("cannot restore the limit of open files: %s", strerror(errno));
        _exit(EXIT_WEIR_FAILED);
    }
    sigprocmask(SIG_SETMASK, &plan->blocked_signals, NULL);
    environ = (char **)plan->env;
    if (plan->built_in)
        run_built_in(plan, shim_fd);
    int code = program_exec(plan->argv, plan->env);
    struct error err;
    int status =
        program_explain_failure(plan->argv[0], code, program_names_entry(plan->argv[0]), &err);
    if (err.message[0])
        report("%s", err.message);
    _exit(status);
}

static _Noreturn void become_command(const struct job *job, const struct plan *plan, int shim_fd)
{
    struct error err;
    int listener = job_confine(plan, 0, &err);
    if (!job_report_listener(shim_fd, listener >= 0 && settle_in(job, plan, &err) ? listener : -1,
                             &err))
        _exit(EXIT_WEIR_FAILED);
    execute(plan, shim_fd);
}

bool job_fork(struct job *job, const struct plan *plan, struct error *err)
{
    if ((job->foreground = job->pid = fork()) != 0)
        return job->pid > 0 || fail_errno(err, "cannot start the command");
    if (settle_in(job, plan, err))
        execute(plan, -1);
    report("%s", err->message);
    _exit(EXIT_WEIR_FAILED);
}

bool job_start(struct job *job, const struct plan *plan, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || (job->pid = fork()) < 0)
        return fail_errno(err, "cannot start the command");
    if (job->pid == 0)
        become_command(job, plan, ends[1]);
    close(ends[1]);
    job->set_up = ends[0];
    job->foreground = job->pid;
    return true;
}

int job_await_listener(struct job *job, struct error *err)
{
    cleanup_channel struct channel command = channel_over(take_fd(&job->set_up));
    struct message message;
    if (!channel_await(&command, &message, err)) {
        error_prepend(err, "the command's process ended during its set-up");
        return -1;
    }
    int listener = channel_take_fd(&command);
    if (listener < 0)
        error_set(err, "%s", reader_string(&message.payload));
    return listener;
}

void job_signal(const struct job *job, int signal, bool whole_group)
{
    if (job->pid && (!whole_group || kill(-job->pid, signal) < 0))
        kill(job->pid, signal);
}

/* While the broker has not got the user's terminal, the shim keeps the sandbox's. A job that needs
 * it is then stopped by the kernel, which is how the broker learns to ask for the user's. */
void job_continue(struct job *job, bool in_foreground)
{
    if (job->terminal >= 0) {
        pid_t current = tcgetpgrp(job->terminal);
        if (current > 0 && current != getpid())
            job->foreground = current;
        if (!in_foreground)
            tcsetpgrp(job->terminal, getpid());
        else if (tcsetpgrp(job->terminal, job->foreground) < 0)
            tcsetpgrp(job->terminal, job->pid);
    }
    job_signal(job, SIGCONT, true);
}
