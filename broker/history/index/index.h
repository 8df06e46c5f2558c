/* The index of a history: a synopsis of each block of 1,024 records, of each 32 of those, and of
 * each 32 again. An SQL index would add a page to every decision's commit; this adds two for each
 * block. It is derived from the records, and a reader goes through those that it lacks. */
#pragma once

#include <sys/param.h>

#include "broker/history/index/synopsis.h"

/* Outside a transaction: adds the blocks that have been filled. A failure only slows readers. */
void index_extend(struct history *history);
/* Drops all that was derived from the records up to `through`. */
bool index_forget(struct database *database, int64_t through, struct error *err) MUST_CHECK;

/* Records, with both ends included. */
struct seq_range {
    int64_t first, last;
};

static inline bool range_is_empty(struct seq_range range)
{
    return range.first > range.last;
}

static inline struct seq_range range_within(struct seq_range range, struct seq_range bounds)
{
    return (struct seq_range){MAX(range.first, bounds.first), MIN(range.last, bounds.last)};
}

/* Where the children and the outcome of a request lie, unless they are distant. */
static inline struct seq_range range_near(int64_t request)
{
    return (struct seq_range){request, MIN(request, INT64_MAX - NEAR_RECORDS) + NEAR_RECORDS};
}

struct index_search {
    struct database *database;
    const struct probe *const *probes; /* a record is wanted if any wants it */
    size_t probe_count;
    struct seq_range left; /* to be searched. It shrinks as the search goes on */
    bool backwards;
    struct seq_range regardless; /* wanted, whatever the index says */

    struct {
        int64_t id;
        part_set parts;
    } tried[3]; /* the latest block of each size */
};

/* The next records that may be wanted: or none at the end. It leaves no
 * transaction open. */
bool index_next(struct index_search *search, struct seq_range *found, struct error *err) MUST_CHECK;

/* Checks that the index hides none of some records, which are given in their order. */
struct index_check {
    struct synopsis_writer writer; /* set its database, and leave the rest zero */
    int64_t hidden;                /* the first record of the first block that fails, or 0 */
    struct seq_range added;
    struct synopsis synopsis;
};

bool index_check_record(struct index_check *check, const struct record *record,
                        struct error *err) MUST_CHECK;
/* After the last, and before `hidden` is read. */
bool index_check_finish(struct index_check *check, struct error *err) MUST_CHECK;
