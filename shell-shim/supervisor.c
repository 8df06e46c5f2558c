#include "shell-shim/supervisor.h"

#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/process.h"
#include "shell-shim/exec/foresight.h"
#include "shell-shim/limits/allocations.h"
#include "shell-shim/limits/processors.h"
#include "shell-shim/network/sockets.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/lineage.h"
#include "shell-shim/process/tell.h"
#include "shell-shim/sandbox/modes.h"
#include "shell-shim/timeout.h"

/* The kernel lets any process of the same user set the shim's limits, by any of its threads' ids.
 */
static void on_set_limit(const struct call *call)
{
    pid_t target = call->args[0];
    if (target < 0 || (target > 0 && kill(target, 0) < 0))
        call_answer(call, ESRCH);
    else if ((uint32_t)call->args[1] == LINEAGE_LIMIT || tgkill(getpid(), target, 0) == 0)
        call_answer(call, EPERM);
    else
        call_continue(call);
}

/* The spawner would become the tracer of a child that asked for its parent, and never let it go. */
static void on_ptrace(struct supervisor *supervisor, const struct call *call)
{
    if (supervisor->plan->takes_runs && (uint32_t)call->args[0] == PTRACE_TRACEME &&
        proc_status(call->thread, "PPid") == getpid())
        call_answer(call, 0);
    else
        execs_on_ptrace(&supervisor->execs, call);
}

static void reap_traced(struct supervisor *supervisor);

static void on_call(struct supervisor *supervisor)
{
    struct call call;
    if (!notify_receive(supervisor->listener, &call) ||
        changes_on_call(&supervisor->changes, &call))
        return;
    switch (call.number) {
    case SYS_execve:
    case SYS_execveat:
        reap_traced(supervisor);
        if (!runs_on_exec(&supervisor->runs, &call))
            execs_on_exec(&supervisor->execs, &call);
        limiter_on_exec(&supervisor->limiter);
        pacer_note(&supervisor->pacer, call.listener);
        break;
    case SYS_ptrace:
        on_ptrace(supervisor, &call);
        break;
    case SYS_clone:
        execs_on_shared_directory(&supervisor->execs, &call);
        break;
    case SYS_connect:
        sockets_connect(supervisor->plan, &supervisor->capture, &call);
        break;
    case SYS_socketpair:
        sockets_make_pair(&call);
        break;
    case SYS_fallocate:
        allocations_on_call(supervisor->plan, &call, &supervisor->broker);
        break;
    case SYS_sched_setaffinity:
        processors_on_set_affinity(supervisor->plan, &call);
        break;
    case SYS_prlimit64:
        on_set_limit(&call);
        break;
#ifdef SYS_chmod
    case SYS_chmod:
#endif
    case SYS_fchmod:
    case SYS_fchmodat:
        modes_set_group_id(&call);
        break;
    default:
        call_answer(&call, ENOSYS);
    }
}

static void on_child(struct supervisor *supervisor, pid_t pid, int status)
{
    bool is_command = pid == supervisor->job.pid;
    if (!WIFSTOPPED(status)) {
        int exit_status = execs_on_end(&supervisor->execs, pid, status);
        if (is_command)
            supervisor->exit_status = exit_status;
        if (runs_on_end(&supervisor->runs, pid, exit_status) || is_command)
            limiter_on_end(&supervisor->limiter, is_command || exit_status != 0);
        return;
    }
    int event = status >> 16;
    if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE)
        limiter_on_fork(&supervisor->limiter);
    runs_on_stop(&supervisor->runs, pid, status);
    const struct task *task = tasks_find(&supervisor->execs.tasks, pid);
    bool traced = (task && task->traced) || event;
    /* A child that asked to be traced by its parent is let go, with its signal. */
    if (!traced && ptrace(PTRACE_DETACH, pid, 0, WSTOPSIG(status)) == 0)
        return;
    if (is_command && (!traced || is_job_stop(status)))
        queue_message(&supervisor->broker, MESSAGE_STOPPED, NUMBERS(WSTOPSIG(status)), NULL);
    if (traced)
        execs_on_stop(&supervisor->execs, pid, status);
}

static void reap_children(struct supervisor *supervisor)
{
    int status;
    for (;;) {
        changes_before_reaping(&supervisor->changes);
        pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL);
        if (pid <= 0)
            return;
        on_child(supervisor, pid, status);
    }
}

static bool on_signals(struct supervisor *supervisor, struct error *err)
{
    struct signalfd_siginfo taken;
    if (read(supervisor->signals, &taken, sizeof taken) < 0)
        return errno == EAGAIN || fail_errno(err, "cannot receive signals");
    if (taken.ssi_signo == TRUST_SIGNAL)
        supervisor->trust.wanted = true;
    else
        reap_children(supervisor);
    return true;
}

/* Of what stays traced, only waiting tells that it has ended. Its pidfd tells the sandbox sooner.
 */
static void reap_traced(struct supervisor *supervisor)
{
    if (!supervisor->execs.tasks.pidfd_has_exit_status || supervisor->execs.traces_all)
        reap_children(supervisor);
}

/* Reports all that has ended. */
static void catch_up(struct supervisor *supervisor)
{
    reap_traced(supervisor);
    tasks_collect(&supervisor->execs.tasks);
    changes_catch_up(&supervisor->changes);
}

static void on_tell(struct supervisor *supervisor, struct reader *payload)
{
    catch_up(supervisor); /* or the id of one that has ended might be another's by now */
    const struct task *task = tasks_find_action(&supervisor->execs.tasks, reader_int(payload));
    if (task)
        tell_thread(task->pid, reader_bytes(payload));
}

static void ask_all_to_end(struct supervisor *supervisor, int signal)
{
    kill(-1, signal);
    kill(-1, SIGCONT);
    supervisor->exit_status = 128 + signal;
    supervisor->waits_for_all = signal != SIGKILL;
}

static void on_signal(struct supervisor *supervisor, struct reader *payload)
{
    int signal = reader_int(payload);
    if (supervisor->plan->argv)
        job_signal(&supervisor->job, signal, reader_int(payload));
    else
        ask_all_to_end(supervisor, signal);
}

static bool has_children(void)
{
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static bool is_over(const struct supervisor *supervisor)
{
    return supervisor->keeper.failed ||
           (supervisor->exit_status >= 0 && !(supervisor->waits_for_all && has_children()));
}

/* What is read while nothing runs was read by the host. */
static void notice_idleness(struct supervisor *supervisor)
{
    if (!supervisor->reads || supervisor->is_idle || supervisor->plan->argv ||
        runs_are_busy(&supervisor->runs) || has_children())
        return;
    reads_set_idle(supervisor->reads, supervisor->is_idle = true);
    if (supervisor->plan->exec_lock)
        queue_message(&supervisor->broker, MESSAGE_IDLE, NUMBERS(supervisor->errands), NULL);
}

static void on_message(struct supervisor *supervisor, struct message message)
{
    struct reader *payload = &message.payload;
    if (is_errand(message.type)) {
        supervisor->errands++;
        reads_set_idle(supervisor->reads, supervisor->is_idle = false);
    }
    switch (message.type) {
    case MESSAGE_VERDICT:
    case MESSAGE_FIND_REPOSITORY:
    case MESSAGE_HELD:
        execs_on_reply(&supervisor->execs, message);
        break;
    case MESSAGE_FS_VERDICT:
    case MESSAGE_FS_HELD:
        changes_on_reply(&supervisor->changes, message);
        break;
    case MESSAGE_SIGNAL:
        on_signal(supervisor, payload);
        break;
    case MESSAGE_CONTINUE:
        job_continue(&supervisor->job, reader_int(payload));
        break;
    case MESSAGE_TRUST:
        trust_fill(&supervisor->trust, payload);
        break;
    case MESSAGE_CATCH_UP:
        catch_up(supervisor);
        queue_message(&supervisor->broker, MESSAGE_CAUGHT_UP, NO_NUMBERS, NULL);
        break;
    case MESSAGE_FORESEE:
        catch_up(supervisor);
        foresight_answer(supervisor->plan, payload, &supervisor->broker);
        break;
    case MESSAGE_TELL:
        on_tell(supervisor, payload);
        break;
    case MESSAGE_DIAL:
        inbound_dial(&supervisor->inbound, payload);
        break;
    default:
        runs_on_message(&supervisor->runs, message);
    }
}

static bool on_broker(struct supervisor *supervisor, struct error *err)
{
    if (!channel_fill(&supervisor->broker, CHANNEL_NO_WAIT, err))
        return false;
    for (struct message message; channel_next(&supervisor->broker, &message);)
        on_message(supervisor, message);
    return true;
}

static int timeout_of(const struct supervisor *supervisor)
{
    enum {
        RETRY_ACCEPT_MILLISECONDS = 20
    };
    const int timeouts[] = {
        execs_timeout(&supervisor->execs),     runs_timeout(&supervisor->runs),
        changes_timeout(&supervisor->changes), reads_timeout(supervisor->reads),
        limiter_timeout(&supervisor->limiter),
    };
    int soonest = supervisor->capture.starved ? RETRY_ACCEPT_MILLISECONDS : -1;
    for (size_t i = 0; i < COUNT_OF(timeouts); i++)
        soonest = timeout_sooner(soonest, timeouts[i]);
    return soonest;
}

static bool serve_once(struct supervisor *supervisor, struct error *err)
{
    enum {
        SIGNALS,
        ENDED,
        BROKER,
        CALLS,
        QUERIES,
        CAPTURED,
        DIALLED,
        RUNS,
        READS,
        CHANGES,
        HITS,
        MORE_HITS,
    };
    struct pollfd ready[] = {
        [SIGNALS] = {supervisor->signals, POLLIN},
        [ENDED] = {supervisor->execs.tasks.ended, POLLIN},
        [BROKER] = {supervisor->broker.fd, POLLIN},
        [CALLS] = {supervisor->listener, POLLIN},
        [QUERIES] = {supervisor->resolver.socket, POLLIN},
        [CAPTURED] = {capture_fd(&supervisor->capture), POLLIN},
        [DIALLED] = {supervisor->inbound.settled, POLLIN},
        [RUNS] = {supervisor->runs.events, POLLIN},
        [READS] = {reads_fd(supervisor->reads), POLLIN},
        [CHANGES] = {changes_fd(&supervisor->changes), POLLIN},
        [HITS] = limiter_poll(&supervisor->limiter, 0),
        [MORE_HITS] = limiter_poll(&supervisor->limiter, 1),
    };
    if (poll(ready, COUNT_OF(ready), timeout_of(supervisor)) < 0 && errno != EINTR)
        return fail_errno(err, "cannot wait for the sandbox");
    if (!limiter_advance(&supervisor->limiter, err))
        return false;
    if (ready[HITS].revents || ready[MORE_HITS].revents) /* ahead of the outcomes that they cause */
        limiter_collect(&supervisor->limiter);

    /* Calls come first: until it is received, a signal can interrupt one. */
    if (ready[CALLS].revents & POLLIN)
        on_call(supervisor);
    else if (ready[CALLS].revents & POLLHUP) /* spinning on it would hold up the last exit */
        close_fd(&supervisor->listener);
    if (ready[QUERIES].revents)
        resolver_serve(&supervisor->resolver);
    if (ready[CAPTURED].revents || supervisor->capture.starved) {
        catch_up(supervisor);
        capture_accept(&supervisor->capture, &supervisor->broker);
    }
    if (ready[DIALLED].revents)
        inbound_collect(&supervisor->inbound);
    if (ready[RUNS].revents)
        runs_collect(&supervisor->runs);
    if (ready[SIGNALS].revents && !on_signals(supervisor, err))
        return false;
    if (ready[ENDED].revents)
        tasks_collect_ended(&supervisor->execs.tasks);
    execs_check_waits(&supervisor->execs);
    changes_advance(&supervisor->changes, ready[CHANGES].revents);

    /* For a program that will look at a file's size first, or open it without waiting. */
    supervisor->trust.wanted |= supervisor->resolver.used || supervisor->capture.used;
    trust_ask_if_wanted(&supervisor->trust, &supervisor->broker);
    if (ready[BROKER].revents && !on_broker(supervisor, err))
        return false;
    if (!supervisor->keeper.failed) /* or what it has killed would seem to have ended by itself */
        runs_advance(&supervisor->runs);
    notice_idleness(supervisor);
    reads_serve(supervisor->reads, ready[READS].revents);
    return channel_flush(&supervisor->broker, CHANNEL_WAIT, err);
}

/* As pid 1, the shim inherits every process whose parent dies, so no child left means none at all.
 */
static void end_everything(struct supervisor *supervisor)
{
    kill(-1, SIGKILL);
    if (supervisor->plan->takes_runs) /* the exec of one that is only starting then fails */
        close_fd(&supervisor->listener);
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status))
            execs_on_end(&supervisor->execs, pid, status);
    }
    tasks_collect(&supervisor->execs.tasks);
    changes_finish(&supervisor->changes);
}

bool supervisor_prepare(struct supervisor *supervisor, struct error *err)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, TRUST_SIGNAL);
    supervisor->signals = signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC);
    if (supervisor->signals < 0)
        return fail_errno(err, "cannot wait for signals");
    if (!execs_init(&supervisor->execs, supervisor->plan, &supervisor->broker, err))
        return false;

    supervisor->execs.tasks.reads = supervisor->reads;
    prefer_prompt_wakeups();
    return keeper_start(&supervisor->keeper, &supervisor->guards, err);
}

bool supervise(struct supervisor *supervisor, struct error *err)
{
    notice_idleness(supervisor);
    if (!limiter_start(&supervisor->limiter, supervisor->plan, &supervisor->broker,
                       supervisor->job.pid, err))
        return false;
    trust_ask_if_wanted(&supervisor->trust, &supervisor->broker); /* ahead of the first exec */
    bool served = !supervisor->is_idle || channel_flush(&supervisor->broker, CHANNEL_WAIT, err);
    for (supervisor->exit_status = -1; served && !is_over(supervisor);)
        served = serve_once(supervisor, err);
    end_everything(supervisor);
    runs_flush(&supervisor->runs);
    struct error late;
    if (!keeper_finish(&supervisor->keeper, served ? err : &late) || !served)
        return false;
    queue_message(&supervisor->broker, MESSAGE_FINISHED, NUMBERS(supervisor->exit_status), NULL);
    return true;
}
