/* The records that may be about a selection's actions, so that the others need not be read. */
#pragma once

#include "broker/audit/finder.h"

typedef VEC(int64_t) seq_vec;

/* Set the first three. */
struct shortlist {
    struct finder *finder;
    const struct selection *selection; /* resolved */
    int64_t last;                      /* the record to stop after */

    bool has_started;
    int64_t after, through; /* it has the actions between these */
    seq_vec certain;        /* those actions, and the outcomes of those and of earlier ones */
    seq_vec possible;       /* approvals, limits, and outcomes of actions from before the start */
};

struct listed {
    int64_t seq;     /* or 0 if there is none */
    bool is_certain; /* or else ask shortlist_has about its action */
};

/* The first after the record `after`. Going back is slow. */
bool shortlist_next(struct shortlist *list, int64_t after, struct listed *next,
                    struct error *err) MUST_CHECK;
bool shortlist_has(const struct shortlist *list, int64_t action, bool *has,
                   struct error *err) MUST_CHECK;
void shortlist_free(struct shortlist *list);
