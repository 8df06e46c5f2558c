/* `limits.disk`, kept from the host's side under both isolations. The free space of a file system
 * is cheap to read but says nothing of who took it, so it only decides when to count. */
#pragma once

#include "broker/limits/usage.h"
#include "common/buffer.h"

struct loop;

/* Set `subject`, but for its time. Times are steady milliseconds. */
struct disk_watch {
    struct usage_subject subject;

    VEC(struct disk_gauge) gauges;
    struct event *tick; /* or NULL if there is no limit */
    int64_t slowed_to;  /* the wait between ticks, if quiet has made it longer; else 0 */
    bool was_active;    /* since the latest count began, as are the next two */
    bool has_moved;
    int64_t churn; /* the sum of all falls in free space */

    struct usage_count count;
    struct event *counted;
    int64_t count_began;
    int64_t count_took;
    int64_t count_churn; /* what led to it */

    bool has_baseline;
    int64_t older_then;  /* usage.older, at the first count */
    int64_t added;       /* bytes, at the latest count */
    bool is_main_writer; /* it accounted for most of the churn before that count */
    bool was_in_reserve; /* at that count */
    int64_t added_at_reserve;
};

bool disk_start(struct loop *loop, struct error *err) MUST_CHECK;
/* A command is starting, so a quiet spell may be over. */
void disk_on_exec(struct loop *loop);
/* Is shown a MESSAGE_OUTCOME before it is handled. */
void disk_on_outcome(struct loop *loop, struct reader payload);
/* For MESSAGE_ALLOCATING. */
void disk_look_soon(struct loop *loop);
/* Once the sandbox has ended: a limit that was passed since the latest look is still named. */
void disk_finish(struct loop *loop);
void disk_free(struct disk_watch *watch);
