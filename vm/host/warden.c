/* The first process of a microVM's jail. It keeps the guards on the files, and starts the rest,
 * none of which outlives it. It reads nothing of the guest's but its console. */
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/file.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/keeper.h"
#include "shell-shim/sandbox/namespaces.h"
#include "vm/host/console.h"
#include "vm/host/guest.h"
#include "vm/host/read_link.h"
#include "vm/host/relay.h"

#define RELAY_ENDED "the relay to the microVM ended unexpectedly"

struct warden {
    const struct plan *plan;
    const struct machine *machine;
    struct launch launch;
    struct channel broker;
    struct channel relay;
    struct jail jail;
    struct guest guest;
    struct console console;
    struct keeper keeper;
    struct read_reporter reporter;
    bool keeping;
    int exit_status;
};

static bool build_jail(struct warden *warden, struct error *err)
{
    int log[2];
    umask(022);
    warden->jail.as_root = warden->launch.host.user.uid == 0;
    if (!namespaces_disown(warden->plan, warden->broker.fd, err) ||
        !namespaces_enter(warden->launch.host.user, (struct identity){0, 0}, err) ||
        !namespaces_seal(err))
        return false;
    if (setsid() < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, log) < 0)
        return fail_errno(err, "cannot prepare the microVM's first process");
    warden->console.fd = log[0];
    warden->jail.log = log[1];
    warden->jail.console = &warden->console;
    return guest_prepare(&warden->guest, warden->machine, err) &&
           jail_enter(&warden->jail, warden->plan, warden->machine->accel, warden->guest.kernel,
                      err);
}

static bool start_guest(struct warden *warden, enum guest_origin origin, struct error *err)
{
    if (!guest_start(&warden->guest, &warden->jail, origin, err))
        return fail_within(err, "cannot start the microVM");
    console_forget(&warden->console);
    reads_set_reader(warden->reporter.reads, warden->guest.vmm.pid);
    return true;
}

static bool start_relay(struct warden *warden, struct error *err)
{
    cleanup_fd int reads = -1;
    if (!read_reporter_open(&warden->reporter, warden->plan, &reads, err))
        return false;
    warden->relay = channel_over(relay_start(&warden->jail, &warden->launch, warden->guest.link,
                                             warden->broker.fd, reads, err));
    return warden->relay.fd >= 0 &&
           reads_start(&warden->reporter.reads, warden->plan, warden->jail.guards.root, SIDE_HOST,
                       &warden->reporter.relay, err);
}

/* The guest runs nothing of the session's before the guards are being kept. */
static bool launch(struct warden *warden, struct error *err)
{
    return start_relay(warden, err) && release_standard_streams(0, err) &&
           start_guest(warden, FROM_TEMPLATE_IF_ANY, err) &&
           capabilities_limit(1 << CAP_SYS_ADMIN | 1 << CAP_DAC_OVERRIDE |
                                  warden->jail.as_root << CAP_SYS_PTRACE,
                              err) &&
           (warden->keeping = keeper_start(&warden->keeper, &warden->jail.guards, err)) &&
           (fd_write_all(warden->relay.fd, SPAN("!"), err) || fail(err, RELAY_ENDED));
}

/* A process closes its descriptors a little before it has ended. */
static bool ends_soon(pid_t pid)
{
    enum {
        PATIENCE_MILLISECONDS = 500
    };
    cleanup_fd int process = syscall(SYS_pidfd_open, pid, 0);
    return poll(&(struct pollfd){process, POLLIN}, 1, PATIENCE_MILLISECONDS) > 0;
}

static bool fail_as_told(const struct guest *guest, bool lost_files, const char *symptom,
                         struct error *err)
{
    error_set(err, "%s", symptom);
    if (lost_files)
        jail_add_ending("virtiofsd", guest->file_server.pid, err);
    else if (poll(&(struct pollfd){guest->link, 0}, 1, 0) > 0 && ends_soon(guest->vmm.pid))
        jail_add_ending("QEMU", guest->vmm.pid, err);
    return false;
}

static bool await_last_message(struct warden *warden, struct error *err)
{
    enum {
        RELAY,
        CONSOLE,
        SERVER_ENDED,
        SERVER_CALLS,
        ASKED_FOR_READS,
        READS,
    };
    struct file_server *files = &warden->guest.file_server;
    cleanup_fd int file_server = syscall(SYS_pidfd_open, files->pid, 0);
    file_server_await_listener(files);
    bool lost_files = false;
    struct message last;
    while (!channel_next(&warden->relay, &last)) {
        struct pollfd ready[] = {
            [RELAY] = {warden->relay.fd, POLLIN},
            [CONSOLE] = {warden->console.fd, POLLIN},
            [SERVER_ENDED] = {file_server, POLLIN},
            [SERVER_CALLS] = {files->calls, POLLIN},
            [ASKED_FOR_READS] = {warden->reporter.relay.fd, POLLIN},
            [READS] = {reads_fd(warden->reporter.reads), POLLIN},
        };
        poll(ready, COUNT_OF(ready), reads_timeout(warden->reporter.reads));
        read_reporter_serve(&warden->reporter, ready[ASKED_FOR_READS].revents,
                            ready[READS].revents);
        console_read(&warden->console);
        if (!channel_fill(&warden->relay, CHANNEL_NO_WAIT, err))
            return fail(err, RELAY_ENDED);
        if (ready[SERVER_CALLS].revents & POLLIN)
            file_server_answer(files);
        else if (ready[SERVER_CALLS].revents)
            close_fd(&files->calls);
        /* The guest would wait for its files for ever. The relay then finds QEMU gone. */
        if (ready[SERVER_ENDED].revents) {
            if ((lost_files = !ends_soon(warden->guest.vmm.pid)))
                kill(warden->guest.vmm.pid, SIGKILL);
            close_fd(&file_server);
        }
    }
    if (last.type == MESSAGE_FAILED)
        return fail_as_told(&warden->guest, lost_files, reader_string(&last.payload), err);
    warden->exit_status = reader_int(&last.payload);
    return reader_finished(&last.payload) || fail(err, "the microVM gave no exit status");
}

static void end_everything(void)
{
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
}

static _Noreturn void warden_main(struct warden *warden)
{
    struct error err;
    bool served = build_jail(warden, &err) &&
                  (warden->plan->cwd ? launch(warden, &err) && await_last_message(warden, &err)
                                     : start_guest(warden, FROM_BOOT, &err));
    end_everything();
    if (!served)
        console_explain(&warden->console, warden->machine, &err);
    if ((!warden->keeping || keeper_finish(&warden->keeper, &err)) && served)
        queue_message(&warden->broker, MESSAGE_FINISHED, NUMBERS(warden->exit_status), NULL);
    else
        queue_message(&warden->broker, MESSAGE_FAILED, NO_NUMBERS, err.message);
    _exit(channel_flush(&warden->broker, CHANNEL_WAIT, &err) ? 0 : EXIT_WEIR_FAILED);
}

/* An empty plan makes a trial. */
int vm_start(const struct plan *plan, const struct machine *machine, pid_t *pid, struct error *err)
{
    int ends[2];
    *pid = -1;
    if (!vm_check_programs(err))
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set_errno(err, "cannot create the channel to the microVM");
        return -1;
    }
    cleanup_fd int ours = ends[0];
    cleanup_fd int theirs = ends[1];
    struct warden warden = {plan, machine, .broker = channel_over(theirs), .console.fd = -1};
    launch_describe_caller(&warden.launch, plan);
    warden.launch.plan.is_emulated = machine->accel == ACCEL_TCG;
    *pid = namespaces_fork(err);
    if (*pid == 0)
        warden_main(&warden);
    return *pid < 0 ? -1 : take_fd(&ours);
}

bool vm_try(const struct machine *machine, struct error *err)
{
    struct plan nothing = {0};
    getrlimit(RLIMIT_NOFILE, &nothing.open_files);
    pid_t pid;
    cleanup_channel struct channel warden = channel_over(vm_start(&nothing, machine, &pid, err));
    if (warden.fd < 0)
        return false;
    struct message last;
    bool heard = channel_await(&warden, &last, err);
    waitpid(pid, NULL, 0);
    if (!heard)
        return fail(err, "the trial of the microVM ended unexpectedly");
    return last.type == MESSAGE_FINISHED || fail(err, "%s", reader_string(&last.payload));
}
