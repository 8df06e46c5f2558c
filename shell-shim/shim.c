#include "shell-shim/shim.h"

#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "common/file.h"
#include "common/process.h"
#include "shell-shim/allocations.h"
#include "shell-shim/namespaces.h"
#include "shell-shim/obstacles.h"
#include "shell-shim/rootfs.h"
#include "shell-shim/spawner.h"
#include "shell-shim/supervisor.h"

/* Within the sandbox's user namespace: to put guards back, to reach their folders whatever modes
 * the sandbox gives them, and to inspect processes that have made themselves undumpable. Having
 * these also keeps the sandbox from tracing the shim. */
enum {
    SHIM_CAPABILITIES = 1 << CAP_SYS_ADMIN | 1 << CAP_DAC_OVERRIDE | 1 << CAP_SYS_PTRACE
};

/* After the command's fork, so that it inherits none of this and confines itself meanwhile. */
static bool open_network(struct supervisor *supervisor, struct error *err)
{
    supervisor->inbound = (struct inbound){&supervisor->broker, .settled = -1};
    return resolver_open(&supervisor->resolver, err) &&
           capture_open(&supervisor->capture, &supervisor->resolver.book, err) &&
           trust_create(&supervisor->trust, supervisor->plan, err);
}

static bool start_commands(struct supervisor *supervisor, struct error *err)
{
    const struct plan *plan = supervisor->plan;
    struct runs *runs = &supervisor->runs;
    *runs = (struct runs){plan, &supervisor->broker, &supervisor->execs, &supervisor->limiter,
                          .events = -1};
    if (!plan->takes_runs)
        return job_start(&supervisor->job, plan, err) && open_network(supervisor, err) &&
               (supervisor->listener = job_await_listener(&supervisor->job, err)) >= 0;
    runs->spawner = spawner_start(&supervisor->job, plan, &supervisor->listener, err);
    runs->forked = supervisor->job.pid;
    return runs->spawner >= 0 && runs_init(runs, err) && open_network(supervisor, err);
}

static bool build_sandbox(struct supervisor *supervisor, struct identity parent,
                          struct identity user, struct error *err)
{
    const struct plan *plan = supervisor->plan;
    cleanup_fd int master = -1;
    mode_t mask = umask(022);
    if (!namespaces_disown(plan, supervisor->broker.fd, err) ||
        !namespaces_set_up(parent, user, err) ||
        !rootfs_enter(plan, NULL, parent.uid == 0, &supervisor->guards, err) ||
        !job_open_terminal(&supervisor->job, plan, &master, err))
        return false;
    umask(mask);
    if (!reads_start(&supervisor->reads, plan, supervisor->guards.root,
                     SIDE_PRIVATE | (plan->exec_lock ? 0 : SIDE_HOST), &supervisor->broker, err))
        return false;
    if (!allocations_limit_files(plan, err))
        return false;
    if (!start_commands(supervisor, err) ||
        !changes_start(&supervisor->changes, &supervisor->runs, err) ||
        !capabilities_limit(SHIM_CAPABILITIES, err))
        return false;
    /* Only now, because the command's process inherits it and could then not be traced. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(err, "cannot protect the sandbox's first process");
    if (master >= 0)
        channel_attach(&supervisor->broker, take_fd(&master));
    queue_message(&supervisor->broker, MESSAGE_READY, NO_NUMBERS, NULL);
    return channel_flush(&supervisor->broker, CHANNEL_WAIT, err) &&
           release_standard_streams(0, err);
}

static _Noreturn void shim_main(const struct plan *plan, int broker, struct identity parent,
                                struct identity user)
{
    struct supervisor supervisor = {.plan = plan, .broker = channel_over(broker)};
    struct error err;
    if (!build_sandbox(&supervisor, parent, user, &err) || !supervise(&supervisor, &err))
        queue_message(&supervisor.broker, MESSAGE_FAILED, NO_NUMBERS, err.message);
    _exit(channel_flush(&supervisor.broker, CHANNEL_WAIT, &err) ? 0 : EXIT_WEIR_FAILED);
}

int shim_start(const struct plan *plan, pid_t *pid, struct error *err)
{
    if (!tracing_check_allowed(err))
        return -1;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set_errno(err, "cannot create the channel to the sandbox");
        return -1;
    }
    cleanup_fd int ours = ends[0];
    cleanup_fd int theirs = ends[1];
    struct identity parent = own_identity();
    *pid = namespaces_fork(err);
    if (*pid == 0)
        shim_main(plan, theirs, parent, plan->user ? *plan->user : parent);
    leave_processor();
    return *pid < 0 ? -1 : take_fd(&ours);
}
