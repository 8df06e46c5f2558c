#include "shell-shim/limits/watchdog.h"

#include <stdio.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"
#include "shell-shim/limits/footprint.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/lineage.h"

#define ACTIVITY_SIGNAL SIGALRM

/* Times are in microseconds. */
enum {
    FASTEST_BYTES_PER_MICROSECOND = 8192,
    FASTEST_FORK = 25,
    SHORTEST_PAUSE = 1000,
    LONGEST_PAUSE = 250000,
    SHORTEST_FULL_DOZE = 100000,
    LONGEST_DOZE = 1000000,
    REST_PER_WORK = 10,
    MOST_ALARMS = 256,
};

/* What only the thread uses. */
struct rounds {
    struct watchdog *watchdog;
    pid_vec pids;
    struct footprint footprint;
    VEC(timer_t) alarms;
    int64_t listed_threads; /* when `pids` was made */
    int64_t threads;        /* at the last count, */
    pid_t newest;           /* and the newest id before it */
    bool is_settled;        /* the count before it was the same */
};

static int64_t now(void)
{
    return clock_microseconds(CLOCK_MONOTONIC);
}

static int64_t own_work(void)
{
    return clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
}

static int64_t pause_for(int64_t safe, int64_t work_before)
{
    return MAX(MIN(MAX(safe, SHORTEST_PAUSE), LONGEST_PAUSE),
               REST_PER_WORK * (own_work() - work_before));
}

/* A full pipe loses it, and holds plenty like it. */
static void send_hit(const struct watchdog *watchdog, struct hit hit)
{
    (void)!write(watchdog->hits[1], &hit, sizeof hit);
}

static void kill_holder(const struct watchdog *watchdog, const struct holder *holder)
{
    struct hit hit = {CEILING_MEMORY};
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer size = {0};
    struct error ignored;
    const char *name = proc_name(holder->pid, &arena);
    if (!*name && !thread_has_memory(holder->thread))
        return;
    lineage_get(holder->pid, &hit.action, NULL, &ignored);
    ceiling_add_amount(&size, CEILING_MEMORY, holder->bytes);
    snprintf(hit.what, sizeof hit.what, "%s was killed; it held the most, %s", name,
             buffer_string(&size));
    send_hit(watchdog, hit);
    kill(holder->pid, SIGKILL);
}

/* `files` is what no kill would free. Returns what is in use afterwards. */
static int64_t make_room(struct rounds *rounds, int64_t files)
{
    const struct watchdog *watchdog = rounds->watchdog;
    int64_t most = watchdog->most_memory;
    struct holder *largest = footprint_largest(&rounds->footprint);
    /* The usual runaway needs no exact count, during which it would go on growing. */
    if (largest && largest->private_bytes > most) {
        kill_holder(watchdog, largest);
        return most;
    }
    struct holder most_mapped = largest ? *largest : (struct holder){0};
    int64_t segments = segments_bytes();
    int64_t used = files + segments + footprint_measure(&rounds->footprint);
    largest = footprint_largest(&rounds->footprint);
    if (used > most && segments > (largest ? largest->bytes : 0)) {
        /* The exact count gives no process a share of them. */
        segments_remove_unused();
        if (segments_bytes() < segments)
            send_hit(watchdog, (struct hit){CEILING_MEMORY, 0,
                                            "unattached System V shared memory was removed"});
        else if (most_mapped.pid)
            kill_holder(watchdog, &most_mapped);
        return most;
    }
    for (; used > most && largest; largest = footprint_largest(&rounds->footprint)) {
        kill_holder(watchdog, largest);
        used -= largest->bytes;
        largest->bytes = 0;
    }
    return used;
}

/* Returns how long the limit is out of reach. */
static int64_t check_memory(struct rounds *rounds)
{
    enum {
        UNNOTICED_SHARE = 64
    };
    const struct watchdog *watchdog = rounds->watchdog;
    int64_t most = watchdog->most_memory;
    if (!most)
        return LONGEST_PAUSE;
    /* They may have got past their budget in a race, and `rm` must not be killed for that. */
    int64_t files = folders_fit(watchdog->folders);
    files = MIN(files, watchdog->folders->budget);
    for (const char *path; (path = folders_newly_full(watchdog->folders));) {
        struct hit hit = {CEILING_MEMORY};
        snprintf(hit.what, sizeof hit.what, FOLDER_IS_FULL, path);
        send_hit(watchdog, hit);
    }
    int64_t used = files + segments_bytes() +
                   footprint_estimate(&rounds->footprint, &rounds->pids, most / UNNOTICED_SHARE);
    if (used > most)
        used = make_room(rounds, files);
    return (most - used) / FASTEST_BYTES_PER_MICROSECOND;
}

/* Reports once for each time that the sandbox fills up. */
static void note_threads(struct watchdog *watchdog, int64_t threads)
{
    if (threads < watchdog->most_threads - watchdog->most_threads / 4)
        watchdog->is_crowded = false;
    else if (threads >= watchdog->most_threads &&
             !(watchdog->must_stop_forks && threads > watchdog->most_threads) &&
             !atomic_exchange(&watchdog->is_crowded, true))
        send_hit(watchdog, (struct hit){CEILING_PROCESSES, 0, FORKS_FAIL});
}

/* Killing some would lose the race against the forks of the rest. A count can include both a
 * process that ends and one that starts meanwhile, hence the second. */
static void stop_forks(const struct watchdog *watchdog)
{
    if (census_count_threads(watchdog->most_threads) <= watchdog->most_threads)
        return;
    send_hit(watchdog, (struct hit){CEILING_PROCESSES, 0,
                                    "more processes and threads were running, so all were killed"});
    kill(-1, SIGKILL);
}

/* Returns how long the limit is out of reach. The newest id spares most counts, but forks that take
 * every id leave it as it was, so each round `must_count` once. */
static int64_t check_threads(struct rounds *rounds, bool must_count)
{
    struct watchdog *watchdog = rounds->watchdog;
    int64_t most = watchdog->most_threads ?: INT32_MAX;
    pid_t newest = census_newest();
    int64_t at_most = newest < rounds->newest ? most : rounds->threads + newest - rounds->newest;
    /* A fork takes its id a moment before it can be counted. */
    bool may_lag = !rounds->is_settled && rounds->threads >= most - most / 4;
    if (must_count || may_lag || (newest != rounds->newest && at_most >= most)) {
        at_most = census_count_threads(watchdog->must_stop_forks ? most : INT64_MAX);
        rounds->is_settled = at_most == rounds->threads && newest == rounds->newest;
        rounds->threads = at_most;
        rounds->newest = newest;
        if (watchdog->most_threads)
            note_threads(watchdog, at_most);
        if (at_most > most && watchdog->must_stop_forks)
            stop_forks(watchdog);
    }
    return (most - at_most) * FASTEST_FORK;
}

/* A process cannot grow or fork without running, and a timer on its own clock tells when it does.
 * Returns false if some process has none. */
static bool set_alarms(struct rounds *rounds)
{
    VEC_EACH (alarm, &rounds->alarms)
        timer_delete(*alarm);
    rounds->alarms.count = 0;
    if (rounds->pids.count > MOST_ALARMS)
        return false;
    VEC_EACH (pid, &rounds->pids) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = ACTIVITY_SIGNAL};
        clockid_t clock;
        timer_t alarm;
        if (clock_getcpuclockid(*pid, &clock) != 0)
            continue;
        if (timer_create(clock, &event, &alarm) < 0)
            return false;
        vec_push(&rounds->alarms, alarm);
        timer_settime(alarm, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL);
    }
    return true;
}

/* Returns whether one came. A negative `patience` has no end. */
static bool await_signal(int64_t patience)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, ACTIVITY_SIGNAL);
    struct timespec span = {patience / MICROSECONDS_PER_SECOND,
                            patience % MICROSECONDS_PER_SECOND * 1000};
    return sigtimedwait(&wanted, NULL, patience < 0 ? NULL : &span) > 0;
}

static bool has_forked(const struct rounds *rounds, pid_t newest)
{
    return census_newest() != newest ||
           census_count_threads(rounds->listed_threads) != rounds->listed_threads;
}

/* The kernel checks those timers only at its ticks, and a fork fits between two. */
static void doze(const struct rounds *rounds, pid_t newest, int64_t patience)
{
    struct watchdog *watchdog = rounds->watchdog;
    int64_t to_fill = (watchdog->most_memory ?: INT64_MAX) / FASTEST_BYTES_PER_MICROSECOND;
    int64_t longest = MIN(MAX(to_fill, SHORTEST_FULL_DOZE), LONGEST_DOZE);
    if (atomic_exchange(&watchdog->state, DOZING) == ROUSED)
        return;
    while (!has_forked(rounds, newest) && !await_signal(rounds->pids.count ? patience : -1))
        patience = MIN(2 * patience, longest);
}

/* The sandbox can use up the shim's descriptors, and must not blind this thread that way. */
static void take_own_descriptors(const struct watchdog *watchdog)
{
    int kept = watchdog->hits[1];
    if (close_range(kept + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        close_range(STDERR_FILENO + 1, kept - 1, 0);
}

static void *keep_watch(void *watchdog)
{
    take_own_descriptors(watchdog);
    for (struct rounds rounds = {watchdog};;) {
        rounds.watchdog->state = LOOKING;
        while (await_signal(0)) /* all that they tell of is about to be seen */
            continue;
        int64_t work = own_work();
        pid_t newest = census_newest();
        check_threads(&rounds, true);
        rounds.listed_threads = rounds.threads;
        rounds.pids.count = 0;
        census_list(&rounds.pids);
        bool may_doze = set_alarms(&rounds);
        int64_t pause = pause_for(check_memory(&rounds), work);
        for (int64_t due = now() + pause, left = pause; left > 0; left = due - now()) {
            work = own_work();
            pause = pause_for(check_threads(&rounds, false), work);
            usleep(pause = MIN(pause, left));
        }
        if (may_doze)
            doze(&rounds, newest, MAX(pause, SHORTEST_PAUSE));
    }
    return NULL;
}

bool watchdog_start(struct watchdog *watchdog, struct error *err)
{
    if (pipe2(watchdog->hits, O_CLOEXEC | O_NONBLOCK) == 0 &&
        !(errno = start_detached_thread(keep_watch, watchdog)))
        return true;
    return fail_errno(err, "cannot start the thread that enforces \"limits\"");
}

void watchdog_rouse(struct watchdog *watchdog)
{
    if (atomic_exchange(&watchdog->state, ROUSED) == DOZING)
        kill(getpid(), ACTIVITY_SIGNAL);
}

int64_t watchdog_count_now(struct watchdog *watchdog, int64_t unlisted)
{
    int64_t threads = census_count_threads(watchdog->most_threads) + unlisted;
    note_threads(watchdog, threads);
    return threads;
}
