#include "shell-shim/reads/reads.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/file.h"
#include "shell-shim/files/place.h"
#include "shell-shim/reads/arrivals.h"

enum {
    /* Between rounds that no decision waits for, so that `grep -r` does not pay for a wake-up at
     * each file. The kernel's queue holds 16,384 events. */
    REST_MILLISECONDS = 2,
    MOST_HELD_NAMES = 1024, /* each command of a session copies the descriptors, and closes them */
};

struct reads {
    struct regions regions;
    struct tally tally;
    struct targets targets;
    struct folders folders;
    struct arrivals arrivals;
    int ready;           /* an epoll descriptor, for both queues */
    int64_t rests_until; /* or 0 */
    pid_t reader;        /* for kill, or 0 */
    bool failed;
};

static bool open_queue(struct reads *reads, struct watch_queue *queue, struct error *err)
{
    return watch_queue_open(queue, err) && (epoll_ctl(reads->ready, EPOLL_CTL_ADD, queue->fd,
                                                      &(struct epoll_event){EPOLLIN}) == 0 ||
                                            fail_errno(err, "cannot wait for reads"));
}

/* The host's shell opened it, perhaps outside every mount, and a mapping would raise no event. */
static void count_input(struct reads *reads)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    const char *path = own_fd_name(STDIN_FILENO, &reads->regions.arena);
    if (path && file_rules_mention(&reads->regions.plan->file_rules, FILE_READ, path))
        tally_add(&reads->tally, path);
    targets_count_open(&reads->targets, &status);
}

bool reads_start(struct reads **started, const struct plan *plan, int root, unsigned sides,
                 struct channel *out, struct error *err)
{
    if (!file_rules_name(&plan->file_rules, FILE_READ))
        return true;
    struct reads *reads = *started = allocate(sizeof *reads);
    regions_find(&reads->regions, plan, sides);
    const char *prefix = own_fd_name(root, &reads->regions.arena);
    if (!prefix)
        return fail_errno(err, "cannot find the sandbox's files");
    reads->tally.out = out;
    reads->reader = sides & SIDE_PRIVATE ? -1 : 0;
    reads->targets =
        (struct targets){{&reads->regions, root, string_equal(prefix, "/") ? "" : prefix},
                         &reads->tally,
                         MIN(plan->open_files.rlim_max / 2, MOST_HELD_NAMES),
                         .last_round = clock_microseconds(CLOCK_REALTIME_COARSE)};
    reads->targets.last_followed = reads->targets.last_round;
    reads->folders.targets = &reads->targets;
    reads->arrivals.folders = &reads->folders;
    if ((reads->ready = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return fail_errno(err, "cannot wait for reads");
    if (!open_queue(reads, &reads->targets.queue, err) ||
        !open_queue(reads, &reads->folders.queue, err) ||
        !folders_scan_all(&reads->folders, FOUND_AT_START, err))
        return false;
    reads->tally.is_idle = true; /* so far */
    reads_set_idle(reads, false);
    if (sides & SIDE_HOST)
        count_input(reads);
    return true;
}

void reads_set_reader(struct reads *reads, pid_t reader)
{
    if (reads)
        reads->reader = reader;
}

/* The sandbox can bring a fault about, so it must not get to read unseen before it is ended. */
static void give_up(struct reads *reads, const struct error *err)
{
    if (reads->reader)
        kill(reads->reader, reads->reader < 0 ? SIGKILL : SIGSTOP);
    struct error ignored;
    watch_queue_take(&reads->targets.queue);
    (void)!targets_advance(&reads->targets, true, true, &ignored);
    tally_send(&reads->tally);
    queue_message(reads->tally.out, MESSAGE_FAILED, NO_NUMBERS, err->message);
    reads->failed = true;
}

static bool check_queues(const struct reads *reads, struct error *err)
{
    errno = reads->targets.queue.fault ?: reads->folders.queue.fault;
    return !errno || fail_errno(err, "cannot learn what has been read");
}

/* Returns whether there was anything to do. A fault in the folders loses no known file's read. */
static bool run_round(struct reads *reads, bool is_final)
{
    int64_t began = clock_microseconds(CLOCK_REALTIME_COARSE);
    bool has_news = watch_queue_take(&reads->targets.queue);
    has_news |= watch_queue_take(&reads->folders.queue) || reads->folders.queue.taken.size;
    struct error err;
    bool folders_moved;
    bool healthy = arrivals_advance(&reads->arrivals, &folders_moved, &err);
    if (!targets_advance(&reads->targets, folders_moved, is_final, &err) || !healthy ||
        !arrivals_find_unannounced(&reads->arrivals, &err) || !check_queues(reads, &err))
        give_up(reads, &err);
    reads->targets.last_round = began;
    return has_news;
}

static bool is_on(const struct reads *reads)
{
    return reads && !reads->failed && !reads->tally.is_idle;
}

static void look(struct reads *reads, bool is_final)
{
    if (is_on(reads) && (run_round(reads, is_final) || reads->tally.unsent.count))
        reads->rests_until = steady_milliseconds() + REST_MILLISECONDS;
}

int reads_fd(const struct reads *reads)
{
    return is_on(reads) && !reads->rests_until ? reads->ready : -1;
}

int reads_timeout(const struct reads *reads)
{
    return is_on(reads) && reads->rests_until ? REST_MILLISECONDS : -1;
}

void reads_collect(struct reads *reads)
{
    look(reads, false);
    if (reads)
        tally_send(&reads->tally);
}

void reads_serve(struct reads *reads, bool is_ready)
{
    if (!reads)
        return;
    if (reads->tally.out->outgoing.size) { /* so that whoever is answered finds the read recorded */
        reads_collect(reads);
    } else if (is_ready || (reads->rests_until && steady_milliseconds() >= reads->rests_until)) {
        reads->rests_until = 0;
        look(reads, false);
        tally_send_some(&reads->tally);
    }
}

void reads_catch_up(struct reads *reads)
{
    look(reads, true);
    if (reads)
        tally_settle(&reads->tally);
}

void reads_set_idle(struct reads *reads, bool is_idle)
{
    if (!reads || reads->failed || reads->tally.is_idle == is_idle)
        return;
    run_round(reads, true);
    tally_settle(&reads->tally);
    reads->tally.is_idle = is_idle;
    if (!is_idle)
        targets_count_held(&reads->targets);
    reads->rests_until = steady_milliseconds(); /* a scan may have taken more events */
}
