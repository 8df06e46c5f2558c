/* What `--observe` changes. An action that the rules refuse is overlooked: it goes ahead, and its
 * record says that it would not have. All that follows from it is kept off the network, as
 * docs/reference/learning.md describes. */
#pragma once

#include "broker/history/history.h"
#include "policy-lang/policy.h"

struct action;
struct ruling;

/* How far an action's own effects go. */
enum reach {
    REACH_OUTSIDE,
    REACH_READS,  /* outside, but it only reads */
    REACH_INSIDE, /* it can get out only by further actions, so it may be overlooked */
};

/* What an action owes its chance to. All zeroes is nothing. */
struct debt {
    int64_t action; /* an overlooked one */
    bool offline;   /* not even a harmless read may leave */
};

/* All zeroes enforces. */
struct observer {
    bool active;
    const char *server; /* the local one that the session runs, or NULL */

    VEC(struct debtor {
        int64_t command;
        struct debt debt;
    }) debtors; /* by id */
    struct debt server_debt;
    int64_t calls_read; /* the record up to which the calls to the server are known */
    size_t overlooked;
    size_t held_back;
};

struct debt observer_debt_of(const struct observer *observer, int64_t command);
/* Under the history's lock, before the action is judged: sets its `owed_to`. */
bool observer_trace(struct observer *observer, struct history *history, struct action *action,
                    struct error *err) MUST_CHECK;
/* Turns the policy's ruling on the action into the session's. */
void observer_amend(struct observer *observer, const struct policy *policy, struct action *action,
                    struct ruling *ruling, struct arena *arena);
/* Once an allowed action's record is committed. */
void observer_note_allowed(struct observer *observer, const struct action *action);
/* At the end of the session, on stderr. `history` is how to name it to `weir log`, or NULL. */
void observer_report(const struct observer *observer, const char *history);
void observer_free(struct observer *observer);
