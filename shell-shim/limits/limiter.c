#include "shell-shim/limits/limiter.h"

#include <sys/param.h>

#include "common/clock.h"
#include "common/messages/protocol.h"
#include "shell-shim/limits/cgroup.h"
#include "shell-shim/limits/headcount.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/timeout.h"

enum {
    /* No default is within reach sooner, so a short session pays for no watchdog. */
    GRACE_MILLISECONDS = 20,
    FIT_MILLISECONDS = 50,
    USUAL_SHIM_THREADS = 4,
    MOST_TRACED_PROCESSES = 1024,
};

static bool has_cgroup(const struct limiter *limiter)
{
    return limiter->plan->cgroup.members;
}

static bool size_folders(struct limiter *limiter, struct error *err)
{
    const struct plan *plan = limiter->plan;
    int64_t memory = plan->cgroup.memory ?: plan->ceilings.most[CEILING_MEMORY];
    if (!memory)
        return true;
    folders_find(&limiter->folders, plan, memory);
    folders_fit(&limiter->folders);
    errno = limiter->folders.failure;
    return !errno || !plan->ceilings.asked[CEILING_MEMORY] ||
           fail_errno(err, "cannot enforce \"limits.memory\" on /tmp and home");
}

/* The ids are narrowed last, so that the watchdog's own is not among them. */
static bool start_watching(struct limiter *limiter, struct error *err)
{
    const struct plan *plan = limiter->plan;
    int64_t processes = plan->ceilings.most[CEILING_PROCESSES];
    struct watchdog *watchdog = &limiter->watchdog;
    limiter->watch_due = 0;
    if (!size_folders(limiter, err) || !watchdog_start(watchdog, err))
        return false;
    limiter->is_watched = true;
    enum headcount_means means = processes ? headcount_means(processes) : BY_RLIMIT;
    watchdog->must_stop_forks =
        means == BY_WATCHDOG ||
        (means == BY_PID_MAX && !headcount_narrow_ids(processes - (plan->argv != NULL)));
    return true;
}

bool limiter_start(struct limiter *limiter, const struct plan *plan, struct channel *broker,
                   pid_t command, struct error *err)
{
    *limiter = (struct limiter){plan, broker};
    const struct ceilings *ceilings = &plan->ceilings;
    int64_t memory = ceilings->most[CEILING_MEMORY], processes = ceilings->most[CEILING_PROCESSES];
    if (plan->built_in)
        return true;
    bool is_asked = ceilings_ask_for_room(ceilings);
    int64_t own = is_asked ? proc_status(getpid(), "Threads") + 1 : USUAL_SHIM_THREADS;
    limiter->watchdog =
        (struct watchdog){memory, processes ? processes + own : 0, &limiter->folders};
    limiter->threads_at_most = own;
    if (command && !limiter_admit(limiter, command, err))
        return false;
    if (has_cgroup(limiter))
        return size_folders(limiter, err);
    if (memory || processes)
        limiter->watch_due = steady_milliseconds() + GRACE_MILLISECONDS;
    return !is_asked || start_watching(limiter, err);
}

bool limiter_admit(struct limiter *limiter, pid_t pid, struct error *err)
{
    if (has_cgroup(limiter))
        return cgroup_admit(&limiter->plan->cgroup, pid, err);
    int64_t most = limiter->watchdog.most_threads;
    watchdog_rouse(&limiter->watchdog);
    limiter->threads_at_most++;
    return !most || headcount_set_rlimit(pid, most, err);
}

/* A refused fork leaves no trace, and a small limit can be reached and left between two looks. */
bool limiter_wants_forks(const struct plan *plan)
{
    return !plan->cgroup.members && !plan->built_in && plan->ceilings.asked[CEILING_PROCESSES] &&
           plan->ceilings.most[CEILING_PROCESSES] <= MOST_TRACED_PROCESSES;
}

void limiter_on_fork(struct limiter *limiter)
{
    struct watchdog *watchdog = &limiter->watchdog;
    watchdog_rouse(watchdog);
    if (limiter_wants_forks(limiter->plan) &&
        ++limiter->threads_at_most >= watchdog->most_threads && !watchdog->is_crowded)
        limiter->threads_at_most = watchdog_count_now(watchdog, 0);
}

struct pollfd limiter_poll(const struct limiter *limiter, int which)
{
    const struct cgroup_files *cgroup = &limiter->plan->cgroup;
    if (has_cgroup(limiter))
        return (struct pollfd){which ? cgroup->process_events : cgroup->memory_events, POLLPRI};
    return (struct pollfd){limiter->is_watched && !which ? limiter->watchdog.hits[0] : -1, POLLIN};
}

int limiter_timeout(const struct limiter *limiter)
{
    return timeout_until(limiter->watch_due);
}

bool limiter_advance(struct limiter *limiter, struct error *err)
{
    return limiter_timeout(limiter) != 0 || start_watching(limiter, err);
}

static void report_hit(const struct limiter *limiter, enum ceiling ceiling, int64_t action,
                       const char *what)
{
    queue_message(limiter->broker, MESSAGE_CEILING_HIT, NUMBERS(ceiling, action), what);
}

static void collect_from_cgroup(struct limiter *limiter)
{
    int64_t killed = cgroup_count_killed(&limiter->plan->cgroup);
    int64_t refused = cgroup_count_refused(&limiter->plan->cgroup);
    if (killed > limiter->killed)
        report_hit(limiter, CEILING_MEMORY, 0, "the process that held the most was killed");
    if (refused > limiter->refused)
        report_hit(limiter, CEILING_PROCESSES, 0, FORKS_FAIL);
    limiter->killed = killed;
    limiter->refused = refused;
}

void limiter_collect(struct limiter *limiter)
{
    if (has_cgroup(limiter))
        collect_from_cgroup(limiter);
    for (struct hit hit;
         limiter->is_watched && read(limiter->watchdog.hits[0], &hit, sizeof hit) == sizeof hit;)
        report_hit(limiter, hit.ceiling, hit.action, hit.what);
}

static void report_full_folders(struct limiter *limiter)
{
    cleanup_arena struct arena arena = {0};
    for (const char *path; (path = folders_newly_full(&limiter->folders));)
        report_hit(limiter, CEILING_MEMORY, 0, arena_printf(&arena, FOLDER_IS_FULL, path));
}

/* A cgroup that is full of files would have no room for `rm`, and has no watchdog to see to it. */
void limiter_on_exec(struct limiter *limiter)
{
    watchdog_rouse(&limiter->watchdog);
    if (has_cgroup(limiter) && steady_milliseconds() >= limiter->fit_due) {
        report_full_folders(limiter);
        folders_fit(&limiter->folders);
        limiter->fit_due = steady_milliseconds() + FIT_MILLISECONDS;
    }
}

void limiter_on_end(struct limiter *limiter, bool is_last_or_failed)
{
    if (!is_last_or_failed && !ceilings_ask_for_room(&limiter->plan->ceilings))
        return;
    if (limiter->is_watched && limiter->watchdog.most_threads)
        watchdog_count_now(&limiter->watchdog, 1); /* it may have given up over a fork */
    report_full_folders(limiter);
    limiter_collect(limiter);
}
