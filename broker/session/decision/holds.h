/* The decider's part in approval: whether an action waits for a person, and on what terms it is
 * decided. A held action has a record but no event, so it is judged once, when its wait ends. */
#pragma once

#include "broker/approval/standing.h"
#include "policy-lang/policy.h"

struct action;
struct decider;
struct pasts;

enum {
    DEFAULT_APPROVAL_SECONDS = 5 * 60,
    /* For each session. */
    MOST_OPEN_PROMPTS = 20,
    MOST_HELD_ACTIONS = 256,
};

#define WITHDRAWN "it needs approval, but its asker had gone or hung up"

/* An action's own. It lives in its arena, and all zeroes needs no approval. */
struct approval {
    int64_t held; /* its id while it waits */
    int64_t deadline;
    struct plea plea;
    bool withdrawn; /* so it must not wait, or wait any longer */

    /* The terms of its decision. */
    int64_t prompt;       /* whose answer, or lack of one, applies */
    const char *approver; /* the user who answered */
    struct value waived;  /* a set of rules' ids */
    const char *refusal;  /* why the rules that ask are not waived, or NULL */
};

/* All zeroes is ready for use. */
struct holds {
    int64_t timeout;                /* in seconds, or 0 for the default */
    void (*on_hold)(void *context); /* or NULL. Is called once an action waits */
    void *context;

    VEC(struct action *) waiting; /* by id */
    VEC(struct approved_operation) operations;
    bool used;
    int64_t answers_seen;
};

/* What holds_consult finds. */
struct hearing {
    bool waits;
    struct policy_decision asks; /* if so: the rules that ask, and their reason */
};

/* Under the history's lock, before the action's verdict, which must be the next record unless it
 * waits. Sets the terms of its `approval`. `input` is as it is stored. */
bool holds_consult(struct decider *decider, const struct pasts *pasts, struct action *action,
                   const struct policy_event *request, struct span input, struct hearing *hearing,
                   struct arena *arena, struct error *err) MUST_CHECK;
/* One of these follows, once that is committed, unless it is refused. */
void holds_add(struct holds *holds, struct action *action);
void holds_note_allowed(struct decider *decider, const struct action *action);

/* As holds_consult, for a check that records nothing and uses no answer up. */
bool holds_foresee(struct decider *decider, const struct pasts *pasts, struct action *action,
                   const struct policy_event *request, bool *waits, struct error *err) MUST_CHECK;

/* Removes the held action `id`, and returns it, or NULL. */
struct action *holds_take(struct holds *holds, int64_t id);
/* These two take no lock. Whether any wait may be over since the last call, and whether one is. */
bool holds_have_news(struct decider *decider);
bool holds_is_over(struct decider *decider, const struct action *action);

/* Frees the actions too. */
void holds_free(struct holds *holds);
