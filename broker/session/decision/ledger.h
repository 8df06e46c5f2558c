/* A decider's transactions on its history, from the session's start to its end. This header is for
 * the decider's own files; decider.h has what others call. */
#pragma once

#include "broker/session/decision/decider.h"

/* Takes the history's lock, learns what other sessions have done, and writes what has ended. */
bool ledger_lock(struct decider *decider, struct error *err) MUST_CHECK;
/* The same, having first done what would take long under the lock. */
bool ledger_begin(struct decider *decider, struct error *err) MUST_CHECK;
/* Follows each of those. `written` is whether all since then has succeeded. */
bool ledger_finish(struct decider *decider, bool written, struct error *err);

/* The action's record, with no note yet, for appending next. It gives the action its id. */
struct record ledger_next_request(const struct decider *decider, struct action *action,
                                  enum record_kind kind, struct span input);
/* Of one of the action's records. */
struct policy_event ledger_event(const struct decider *decider, const struct record *record,
                                 const struct action *action);
/* After an allowed request's record, which has that note. */
bool ledger_mark_if_overlooked(struct decider *decider, struct span note,
                               struct error *err) MUST_CHECK;
