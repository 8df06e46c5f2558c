#include "shell-shim/shim.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/file.h"
#include "common/process.h"
#include "shell-shim/commands/spawner.h"
#include "shell-shim/limits/allocations.h"
#include "shell-shim/plan_wire.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/namespaces.h"
#include "shell-shim/sandbox/obstacles.h"
#include "shell-shim/sandbox/rootfs.h"
#include "shell-shim/supervisor.h"

/* Within the sandbox's user namespace: to put guards back, to reach their folders whatever modes
 * the sandbox gives them, and to inspect processes that have made themselves undumpable. Having
 * these also keeps the sandbox from tracing the shim. */
enum {
    SHIM_CAPABILITIES = 1 << CAP_SYS_ADMIN | 1 << CAP_DAC_OVERRIDE | 1 << CAP_SYS_PTRACE
};

/* All that needs no plan. */
static bool build_ahead(struct supervisor *supervisor, struct rootfs *rootfs,
                        struct identity parent, struct identity user, struct error *err)
{
    return namespaces_disown(supervisor->plan, supervisor->broker.fd, err) &&
           namespaces_enter(parent, user, err) && rootfs_begin(rootfs, parent.uid == 0, err) &&
           capabilities_bound(0, err);
}

/* While the shim would otherwise wait: for its plan, or else for the command. */
static bool open_network(struct supervisor *supervisor, struct error *err)
{
    if (supervisor->inbound.broker)
        return true;
    supervisor->inbound = (struct inbound){&supervisor->broker, .settled = -1};
    return resolver_open(&supervisor->resolver, err) &&
           capture_open(&supervisor->capture, &supervisor->resolver.book, err);
}

static bool plan_has_come(const struct channel *broker)
{
    return poll(&(struct pollfd){broker->fd, POLLIN}, 1, 0) != 0;
}

/* The trust files come after the command's fork, which must not hold their leases. */
static bool start_commands(struct supervisor *supervisor, struct error *err)
{
    const struct plan *plan = supervisor->plan;
    struct runs *runs = &supervisor->runs;
    *runs = (struct runs){plan, &supervisor->broker, &supervisor->execs, &supervisor->limiter,
                          .events = -1};
    if (!plan->takes_runs)
        return job_start(&supervisor->job, plan, err) &&
               trust_create(&supervisor->trust, plan, err);
    runs->spawner = spawner_start(&supervisor->job, plan, &supervisor->listener, err);
    runs->forked = supervisor->job.pid;
    return runs->spawner >= 0 && runs_init(runs, err) &&
           trust_create(&supervisor->trust, plan, err);
}

static bool build_sandbox(struct supervisor *supervisor, struct plan *plan, struct arena *arena,
                          struct identity parent, struct identity user, struct error *err)
{
    struct rootfs rootfs;
    cleanup_fd int master = -1;
    mode_t mask = umask(022);
    if (!build_ahead(supervisor, &rootfs, parent, user, err) ||
        (!plan_has_come(&supervisor->broker) && !open_network(supervisor, err)) ||
        !plan_receive(&supervisor->broker, plan, arena, err) || !namespaces_seal(err) ||
        !rootfs_enter(&rootfs, plan, NULL, &supervisor->guards, err) ||
        !job_open_terminal(&supervisor->job, plan, &master, err))
        return false;
    umask(mask);
    if (!reads_start(&supervisor->reads, plan, supervisor->guards.root,
                     SIDE_PRIVATE | (plan->exec_lock ? 0 : SIDE_HOST), &supervisor->broker, err))
        return false;
    if (!allocations_limit_files(plan, err))
        return false;
    /* The command confines itself during the rest, and cannot exec until that is done. */
    if (!start_commands(supervisor, err) || !open_network(supervisor, err) ||
        !changes_start(&supervisor->changes, &supervisor->runs, err) ||
        !capabilities_limit(SHIM_CAPABILITIES, err))
        return false;
    /* Only now, because the command's process inherits it and could then not be traced. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(err, "cannot protect the sandbox's first process");
    if (!supervisor_prepare(supervisor, err) ||
        (!plan->takes_runs &&
         (supervisor->listener = job_await_listener(&supervisor->job, err)) < 0))
        return false;
    if (master >= 0)
        channel_attach(&supervisor->broker, take_fd(&master));
    queue_message(&supervisor->broker, MESSAGE_READY, NO_NUMBERS, NULL);
    return channel_flush(&supervisor->broker, CHANNEL_WAIT, err) &&
           release_standard_streams(0, err);
}

static _Noreturn void shim_main(int broker, struct identity parent, struct identity user)
{
    struct arena arena = {0};
    struct plan plan = {0};
    struct supervisor supervisor = {.plan = &plan, .broker = channel_over(broker)};
    struct error err;
    if (!build_sandbox(&supervisor, &plan, &arena, parent, user, &err) ||
        !supervise(&supervisor, &err))
        queue_message(&supervisor.broker, MESSAGE_FAILED, NO_NUMBERS, err.message);
    _exit(channel_flush(&supervisor.broker, CHANNEL_WAIT, &err) ? 0 : EXIT_WEIR_FAILED);
}

bool shim_fork(struct shim *shim, const struct identity *user, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot create the channel to the sandbox");
    cleanup_fd int ours = ends[0];
    cleanup_fd int theirs = ends[1];
    struct identity parent = own_identity();
    pid_t pid = namespaces_fork(err);
    if (pid < 0)
        return false;
    if (pid == 0)
        shim_main(theirs, parent, user ? *user : parent);
    move_off_processor(pid);
    *shim = (struct shim){pid, take_fd(&ours)};
    return true;
}

int shim_give_plan(struct shim *shim, const struct plan *plan, pid_t *pid, struct error *err)
{
    if (!tracing_check_allowed(err))
        return -1;
    cleanup_channel struct channel channel = channel_over(take_fd(&shim->socket));
    /* One that has failed already has left its reason on the socket. */
    if (!plan_send(&channel, plan, err) && err->code != EPIPE && err->code != ECONNRESET)
        return -1;
    *pid = shim->pid;
    shim->pid = 0;
    return take_fd(&channel.fd);
}

void shim_dismiss(struct shim *shim)
{
    if (!shim->pid)
        return;
    kill(shim->pid, SIGKILL);
    waitpid(shim->pid, NULL, 0);
    close_fd(&shim->socket);
    shim->pid = 0;
}

int shim_start(const struct plan *plan, pid_t *pid, struct error *err)
{
    CLEANUP(shim_dismiss) struct shim shim = {0};
    return shim_fork(&shim, plan->user, err) ? shim_give_plan(&shim, plan, pid, err) : -1;
}
