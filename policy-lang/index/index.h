/* Finds, among many rules or tables, the few whose triggers an event fires.
 *
 * The triggers are merged into one tree. A node runs each of its probes once, and the keys lead to
 * further nodes. A path ends where only one item is left, since evaluating that costs no more than
 * probing on. */
#pragma once

#include "policy-lang/index/trigger.h"

enum {
    LOOKUP_LIMIT = WORK_LIMIT / 8
};

/* An item's number is its place in `triggers`. The index lives in the probes' arena. */
const struct index *index_new(struct trigger_maker *maker, struct trigger *const *triggers,
                              size_t count);

/* Numbers, which need no memory of their own while they are few. All zeroes is empty. */
struct numbers {
    uint32_t *items;
    size_t count;
    size_t capacity;
    uint32_t few[32];
};

struct lookup {
    struct evaluation *evaluation; /* has no fault. It lends its arena, and is not charged. */
    /* If not NULL, tells the probes whose answer may yet be anything. */
    bool (*is_open)(const struct evaluation *evaluation, const struct probe *probe);
    /* The formulas whose past may make them fail. */
    const size_t *troubled;
    size_t troubled_count;
    bool all_troubled;
    /* If not NULL, there is no event. This gives what each probe reads, or NULL for anything. */
    const struct value *(*suppose)(struct lookup *lookup, const struct probe *probe);

    bool met_history;     /* it passed a temporal block */
    struct numbers found; /* in order, each once */
    int64_t steps;
};

/* Past LOOKUP_LIMIT steps it gives up and finds every item, so no index can cost a verdict. */
void index_find(const struct index *index, struct lookup *lookup);
