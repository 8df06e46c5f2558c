#include "broker/limits/disk.h"

#include <sys/param.h>
#include <sys/statfs.h>

#include "broker/history/encoding.h"
#include "broker/session/loop.h"
#include "common/clock.h"

enum {
    FASTEST_BYTES_PER_MILLISECOND = 2 << 20, /* that a writer is expected to manage */
    LEAST_STEP_BYTES = 256 << 10,            /* of churn between counts */
    SHORTEST_TICK = 10,
    LONGEST_TICK = 30000,
    QUIET_TICK = 200, /* while commands run and nothing is written */
    IDLE_TICK = 2000, /* while none does */
    /* A count that found others to be writing is followed by a rest of so many times its length. */
    REST_FACTOR = 10,
    /* What others free can hide what the session takes, so one that is active is counted anyway. */
    ROUTINE_FACTOR = 200,
    LEAST_ROUTINE_MILLISECONDS = 3000,
};

/* Blocks or inodes of one file system. Inodes are given as bytes too. */
struct disk_gauge {
    const char *path;
    bool of_inodes;
    fsid_t id;
    int64_t total, reserve;
    int64_t free, free_at_start, free_at_count;
};

static int64_t most_of(const struct loop *loop)
{
    return loop->hits.ceilings.most[CEILING_DISK];
}

static int64_t as_bytes(const struct statfs *system, bool of_inodes, uint64_t count)
{
    uint64_t unit = of_inodes ? LEAST_FILE_BYTES : MAX(system->f_frsize, 1);
    return (int64_t)(MIN(count, (UINT64_C(1) << 58) / unit) * unit);
}

static int64_t free_of(const struct statfs *system, bool of_inodes)
{
    return as_bytes(system, of_inodes, of_inodes ? system->f_ffree : system->f_bavail);
}

static void add_gauge(struct disk_watch *watch, const char *path, const struct statfs *system,
                      bool of_inodes)
{
    int64_t total = as_bytes(system, of_inodes, of_inodes ? system->f_files : system->f_blocks);
    VEC_EACH (known, &watch->gauges) {
        if (known->of_inodes == of_inodes && known->total == total &&
            !memcmp(&known->id, &system->f_fsid, sizeof known->id))
            return;
    }
    int64_t free = free_of(system, of_inodes);
    if (total)
        vec_push(&watch->gauges, (struct disk_gauge){path, of_inodes, system->f_fsid, total,
                                                     disk_reserve(total, free), free, free, free});
}

/* Returns by how much free space has fallen since the last reading. */
static int64_t read_gauges(struct disk_watch *watch)
{
    int64_t fall = 0;
    VEC_EACH (gauge, &watch->gauges) {
        struct statfs system;
        if (statfs(gauge->path, &system) < 0)
            continue;
        int64_t free = free_of(&system, gauge->of_inodes);
        fall += MAX(gauge->free - free, 0);
        watch->has_moved |= free != gauge->free;
        gauge->free = free;
    }
    watch->churn += fall;
    return fall;
}

static int64_t net_fall(const struct disk_watch *watch)
{
    int64_t fall = 0;
    VEC_EACH (gauge, &watch->gauges)
        fall += MAX(gauge->free_at_start - gauge->free, 0);
    return fall;
}

static const struct disk_gauge *gauge_in_reserve(const struct disk_watch *watch)
{
    VEC_EACH (gauge, &watch->gauges) {
        if (gauge->free < gauge->reserve)
            return gauge;
    }
    return NULL;
}

/* How much more may be taken before a count is due: half the way to the limit, or to a reserve.
 * The first comes sooner, since it is the baseline. */
static int64_t room_until_count(const struct loop *loop)
{
    const struct disk_watch *watch = &loop->disk;
    int64_t step = (most_of(loop) - watch->added) / (watch->has_baseline ? 2 : 8);
    int64_t room = MAX(step, LEAST_STEP_BYTES) - watch->churn;
    VEC_EACH (gauge, &watch->gauges) {
        step = MAX((gauge->free_at_count - gauge->reserve) / 2, gauge->reserve / 8);
        room = MIN(room, MAX(step, LEAST_STEP_BYTES) - (gauge->free_at_count - gauge->free));
    }
    return room;
}

static bool is_count_due(const struct loop *loop)
{
    const struct disk_watch *watch = &loop->disk;
    int64_t since = steady_milliseconds() - watch->count_began;
    if (room_until_count(loop) <= 0)
        return watch->is_main_writer || since >= REST_FACTOR * watch->count_took ||
               watch->churn > most_of(loop) || gauge_in_reserve(watch);
    return loop->hits.ceilings.asked[CEILING_DISK] && watch->was_active && watch->has_moved &&
           since >= MAX(ROUTINE_FACTOR * watch->count_took, LEAST_ROUTINE_MILLISECONDS);
}

static void end_for_reserve(struct loop *loop, const struct disk_gauge *gauge)
{
    cleanup_buffer struct buffer what = {0};
    buffer_add_string(&what, "that limit also keeps a reserve of ");
    if (gauge->of_inodes)
        buffer_printf(&what, "%lld inodes", (long long)(gauge->reserve / LEAST_FILE_BYTES));
    else
        ceiling_add_amount(&what, CEILING_DISK, gauge->reserve);
    buffer_printf(&what, " on the disk of %.200s, which the session was using up", gauge->path);
    hits_end_session(loop, CEILING_DISK, what.data);
}

/* Nothing is counted at the start, so older files are taken to grow from the first count on. Only
 * those that have changed can have, whatever a count has missed of a folder on the move. */
static void take_usage(struct disk_watch *watch, struct usage usage)
{
    if (!watch->has_baseline && usage.is_whole) {
        watch->has_baseline = true;
        watch->older_then = usage.older;
    }
    int64_t growth = watch->has_baseline ? usage.older - watch->older_then : 0;
    int64_t added = usage.created + MIN(MAX(growth, 0), usage.older_changed);
    if (!usage.is_whole) /* what cannot be looked at may be all that the disk has lost */
        added = MAX(added, net_fall(watch));
    watch->is_main_writer = added - watch->added > MAX(watch->count_churn / 3, LEAST_STEP_BYTES);
    watch->added = added;
}

/* If others have filled the disk, the session may still take a quarter of the reserve. */
static void judge(struct loop *loop)
{
    struct disk_watch *watch = &loop->disk;
    const struct disk_gauge *low = gauge_in_reserve(watch);
    if (!watch->was_in_reserve)
        watch->added_at_reserve = watch->added;
    watch->was_in_reserve = low;
    if (watch->added >= most_of(loop)) {
        cleanup_buffer struct buffer what = {0};
        buffer_add_string(&what, "the session has added ");
        ceiling_add_amount(&what, CEILING_DISK, watch->added);
        buffer_add_string(&what, " of files");
        hits_end_session(loop, CEILING_DISK, what.data);
    } else if (low && (watch->is_main_writer ||
                       watch->added - watch->added_at_reserve > low->reserve / 4)) {
        end_for_reserve(loop, low);
    }
}

static bool begin_count(struct loop *loop)
{
    struct disk_watch *watch = &loop->disk;
    watch->count_began = steady_milliseconds();
    watch->count_churn = watch->churn;
    watch->churn = 0;
    watch->was_active = watch->has_moved = false;
    VEC_EACH (gauge, &watch->gauges)
        gauge->free_at_count = gauge->free;
    return usage_count_start(&watch->count, &watch->subject);
}

/* Also for one that could not begin. */
static void end_count(struct loop *loop)
{
    struct disk_watch *watch = &loop->disk;
    drop_event(&watch->counted);
    struct usage usage = watch->count.pid ? usage_count_finish(&watch->count) : (struct usage){0};
    watch->count_took = steady_milliseconds() - watch->count_began;
    read_gauges(watch);
    take_usage(watch, usage);
    judge(loop);
}

static void on_counted(int fd, short what, void *loop)
{
    (void)fd, (void)what;
    end_count(loop);
    disk_look_soon(loop);
}

static void count_in_background(struct loop *loop)
{
    struct disk_watch *watch = &loop->disk;
    if (begin_count(loop))
        watch->counted = event_new(loop->base, watch->count.result, EV_READ, on_counted, loop);
    if (!watch->counted || event_add(watch->counted, NULL) < 0)
        end_count(loop);
}

static void schedule(struct loop *loop, bool is_quiet)
{
    struct disk_watch *watch = &loop->disk;
    int64_t wait = room_until_count(loop) / FASTEST_BYTES_PER_MILLISECOND;
    wait = MIN(MAX(wait, SHORTEST_TICK), LONGEST_TICK);
    int64_t longest = loop->commands->decider->running_commands ? QUIET_TICK : IDLE_TICK;
    int64_t slower = MIN(MAX(watch->slowed_to, wait) * 5 / 4, longest);
    watch->slowed_to = is_quiet && slower > wait ? slower : 0;
    wait = MAX(wait, watch->slowed_to);
    evtimer_add(watch->tick, &MILLISECONDS(wait));
}

static void on_tick(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct loop *loop = argument;
    struct disk_watch *watch = &loop->disk;
    if (loop->killed)
        return;
    bool is_quiet = read_gauges(watch) < LEAST_STEP_BYTES;
    watch->was_active |= loop->commands->decider->running_commands > 0;
    const struct disk_gauge *low = gauge_in_reserve(watch);
    /* The rest could be gone before a slow count has ended. */
    if (low && watch->count.pid && watch->is_main_writer && low->free < low->reserve / 2)
        end_for_reserve(loop, low);
    else if (!watch->count.pid && is_count_due(loop))
        count_in_background(loop);
    schedule(loop, is_quiet);
}

bool disk_start(struct loop *loop, struct error *err)
{
    struct disk_watch *watch = &loop->disk;
    if (!most_of(loop))
        return true;
    clock_gettime(CLOCK_REALTIME_COARSE, &watch->subject.began);
    watch->count_began = steady_milliseconds();
    VEC_EACH (mount, &watch->subject.plan->mounts) {
        struct statfs system;
        if (mount->kind != MOUNT_WRITE)
            continue;
        if (statfs(mount->source, &system) == 0) {
            add_gauge(watch, mount->source, &system, false);
            add_gauge(watch, mount->source, &system, true);
        } else if (loop->hits.ceilings.asked[CEILING_DISK]) {
            return fail_errno(err, "cannot enforce limits.disk on %s", mount->source);
        }
    }
    watch->tick = evtimer_new(loop->base, on_tick, loop);
    schedule(loop, false);
    return true;
}

void disk_on_exec(struct loop *loop)
{
    loop->disk.was_active = true;
    if (loop->disk.slowed_to)
        disk_look_soon(loop);
}

void disk_look_soon(struct loop *loop)
{
    loop->disk.slowed_to = 0;
    if (loop->disk.tick)
        event_active(loop->disk.tick, EV_TIMEOUT, 0);
}

/* A shell passes its child's status on, which is no further hit. */
void disk_on_outcome(struct loop *loop, struct reader payload)
{
    if (!loop->hits.ceilings.asked[CEILING_DISK])
        return;
    struct decider *decider = loop->commands->decider;
    struct action *command = decider_running_command(decider, reader_int(&payload));
    if (!command || reader_int(&payload) != OUTCOME_EXITED || reader_int(&payload) != 128 + SIGXFSZ)
        return;
    if (!command->limit_hit)
        hits_note(loop, CEILING_DISK, command->id,
                  arena_printf(&command->arena, "%.200s was killed for making a file too large",
                               string_field(command->input, "program", &command->arena)));
    struct action *parent = decider_running_command(decider, command->parent);
    if (parent && !parent->limit_hit)
        parent->limit_hit = arena_string(&parent->arena, command->limit_hit);
    loop->disk.churn += most_of(loop);
    disk_look_soon(loop);
}

void disk_finish(struct loop *loop)
{
    struct disk_watch *watch = &loop->disk;
    if (!watch->tick || loop->hits.is_ending)
        return;
    bool was_counting = watch->count.pid;
    drop_event(&watch->counted);
    usage_count_cancel(&watch->count);
    read_gauges(watch);
    watch->churn += was_counting ? watch->count_churn : 0;
    if (watch->churn < (most_of(loop) - watch->added) / 2 &&
        !(gauge_in_reserve(watch) && room_until_count(loop) <= 0))
        return;
    begin_count(loop);
    end_count(loop);
}

void disk_free(struct disk_watch *watch)
{
    drop_event(&watch->counted);
    drop_event(&watch->tick);
    usage_count_cancel(&watch->count);
    free(watch->gauges.items);
}
