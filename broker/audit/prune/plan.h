/* Works out what a prune may drop. It only reads. */
#pragma once

#include "broker/history/remnant.h"
#include "policy-lang/policy.h"

struct prune_request {
    int64_t before;               /* microseconds since 1970 */
    const struct policy *policy;  /* the one that the next session would have, or NULL */
    const char *state_root;       /* for export's cursors, or NULL */
    struct string_list key_files; /* as for verifying */
    bool is_dry;
};

/* Something that needs the records after `seq`. */
struct claim {
    const char *kind; /* "window", "session" or "export" */
    const char *name; /* of the rule, the session or the destination */
    const char *why;  /* a clause for a person */
    int64_t seq;
};

struct prune_plan {
    struct head read;           /* the last record that it took into account */
    struct pruned former, next; /* the same `through` if there is nothing to drop */
    kept_records kept;
    VEC(struct claim) claims; /* those that keep something older than was asked; strictest first */
    string_vec policies;      /* each that it considered, as its hash and terms joined */
    int64_t records, actions, sessions; /* that go */
};

/* Within a read transaction. The plan lives in `arena`; free it even if this fails. */
bool prune_plan_make(struct prune_plan *plan, struct history *history,
                     const struct prune_request *request, struct arena *arena,
                     struct error *err) MUST_CHECK;
void prune_plan_free(struct prune_plan *plan);
#define cleanup_prune_plan CLEANUP(prune_plan_free)

static inline bool prune_plan_drops(const struct prune_plan *plan)
{
    return plan->next.through.seq > plan->former.through.seq;
}
