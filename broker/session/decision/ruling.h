/* What a policy makes of an action, and how a record keeps that. Live sessions decide by this, and
 * so do the tools that decide a recorded action again. */
#pragma once

#include "broker/history/reading/snapshot.h"
#include "broker/session/decision/decider.h"

/* What an action is judged against. */
struct pasts {
    struct history *history;
    const struct policy *policy;
    struct monitor *actual;
    struct monitor *counterfactual; /* or NULL where it can't differ */
    bool untouched;                 /* the monitors are not to observe the request */
};

struct ruling {
    struct policy_decision decision; /* its reason names the cause */
    const char *permit;              /* a rule that would allow what none has foreseen, or NULL */
    bool unforeseen;                 /* it is refused, and no rule has anything to say of it */
    bool judged_twice;               /* the counterfactual has observed the request too */
    bool counterfactual;             /* and is what refused it */
    bool held_back;                  /* the policy allows it, but the observer does not */
};

/* Has the request observed, and decides it. Its verdict is left for the caller to observe. */
struct ruling ruling_make(const struct pasts *pasts, const struct action *action,
                          const struct policy_event *request, struct arena *arena);
/* For a further round, before that. If this is true, it passes and leaves no event. */
bool ruling_lets_continue(const struct pasts *pasts, const struct action *action,
                          const struct policy_event *request, struct arena *arena);

/* Observes nothing, and waives nothing. Only `allow` and `only_asks` can be relied on, and if a
 * person's approval is all that the action lacks, the rules that ask and their reason. */
struct policy_decision ruling_asks(const struct pasts *pasts, const struct action *action,
                                   const struct policy_event *request, struct arena *arena);

/* The note for the request's record. */
struct value ruling_note(const struct ruling *ruling, const struct action *action, bool observing,
                         struct arena *arena);

/* What a request's record says. */
struct recollection {
    struct action action; /* enough to rule on it again; its arena is empty */
    bool policy_allowed;  /* the ruling, before the observer amended it */
    bool held_back;
    struct value rules; /* a set of ids */
    const char *reason;
};

/* It lasts as long as the entry. */
struct recollection ruling_recall(const struct past_event *request);
