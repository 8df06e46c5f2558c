/* The past as it would have been if no session had only observed. What ran only because one did was
 * refused there, and has no outcome, so it opens no gate. */
#pragma once

#include "broker/history/monitor/replay.h"

/* Set the history and the policy of `replay`, and its `counterfactual`. */
struct counterfactual {
    struct replay replay; /* without a monitor until it is needed */
    struct head head;     /* the latest record that it has seen */
    int64_t ruled_out;    /* sessions that began to overlook up to this record no longer matter */
    bool may_differ;
};

/* Whether the request with this note was allowed only because its session observed. */
bool note_is_overlooked(struct span note);

/* Under the history's lock: sets `may_differ`, for good, if a session has overlooked something and
 * was running within reach of the monitor's windows. */
bool counterfactual_check(struct counterfactual *past, const struct monitor *monitor,
                          struct error *err) MUST_CHECK;
/* Outside a transaction. */
bool counterfactual_build(struct counterfactual *past, struct error *err) MUST_CHECK;
/* Outside a transaction: if it is built, does whatever would take long under the lock. If that
 * fails, it is no longer built. */
void counterfactual_refresh(struct counterfactual *past);
/* Under the lock. It does nothing until it is built. */
bool counterfactual_catch_up(struct counterfactual *past, struct error *err) MUST_CHECK;
/* After its monitor has decided a request, whose record is now the last. */
void counterfactual_verdict(struct counterfactual *past, struct policy_event request,
                            const struct record *record);
bool counterfactual_checkpoint(struct counterfactual *past, struct error *err) MUST_CHECK;
