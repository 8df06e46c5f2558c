/* The one path by which any action is decided and its outcome recorded. */
#pragma once

#include "broker/history/monitor/counterfactual.h"
#include "broker/history/sessions.h"
#include "broker/limits/log_room.h"
#include "broker/session/decision/holds.h"
#include "broker/session/decision/observer.h"
#include "common/messages/protocol.h"

/* For all that a session has running or waiting for a decision. Most actions take under 10 KB. */
enum {
    MOST_HELD_BYTES = 512 << 20
};

struct verdict;

struct action {
    int64_t id;     /* set when it is decided */
    int64_t parent; /* the command that made it, or 0 */
    int64_t run;    /* the API's command that it is part of, or 0 */
    const char *name;
    const char *agent; /* UTF-8. If NULL, lineage_adopt gives it its parent's, else the session's */
    struct value input;
    /* Unless they are absent, what is stored for its input and output. They decode to the same. */
    struct value stored_input;
    struct value stored_output;
    const char *granted_by; /* if not NULL, what stands in for a permit */
    int64_t continues;      /* a running action of which it is a further round, or 0 */
    struct value secrets;   /* the names of those that it carries, or absent */
    struct value body;      /* what a prompt shows of it beyond what rules see, or absent */
    const char *fault;      /* if not NULL, why it must be refused whatever the policy says */
    const char *limit_hit;  /* if not NULL, the reason that its outcome is to have */
    enum reach reach;
    bool spans_parent; /* its operation lasts as long as its parent does */
    bool witnessed;    /* it had happened when Weir learnt of it, so no rule is asked */
    /* These three are set when it is decided. */
    struct debt owed_to;
    bool would_deny;
    bool offline; /* as in the debt of what it starts */
    /* If not NULL, is called when no rule has anything to say, for a `permit` that would. It may
     * return NULL. */
    const char *(*suggest_permit)(const struct action *action, struct arena *arena);
    /* Unless this is set, it is refused where it would wait for approval. It is called once, from
     * the loop, with the verdict on a held action. The action is freed afterwards if refused. */
    void (*on_verdict)(void *context, const struct verdict *verdict);
    void *context;
    struct approval approval;
    void *detail;           /* for whoever made it */
    struct arena arena;     /* holds all of the above */
    struct decider *holder; /* if not NULL, whose `held_bytes` include this one's */
    size_t held_bytes;
};

static inline struct value action_stored_input(const struct action *action)
{
    return action->stored_input.type ? action->stored_input : action->input;
}

void action_free(struct action *action);
/* Gives it a fault: what is said about it cannot be relied on. */
void action_doubt(struct action *action, const char *why);

struct verdict {
    bool allowed;
    bool held;                        /* it waits for approval; `refusal` then says so */
    bool needs_approval;              /* only that is missing, or was */
    int64_t action;                   /* its id, or 0 if it could not be recorded */
    int64_t retry_after;              /* seconds until waiting alone lets it pass, or 0 */
    const char *refusal;              /* the message for the agent, or "" if it is allowed */
    const char *reason;               /* the part of that which says what is missing, or NULL */
    const struct policy_rule **rules; /* that decided it, as in a policy_decision */
    size_t rule_count;
};

/* An action that has ended, but whose outcome is not yet in the history. */
struct ending {
    struct action *action;
    enum record_kind kind;
    struct value output;
    const char *reason;
};

/* The API's, for each action whose `run` is not 0. */
struct run_watcher {
    void *context;
    const char *(*agent_of)(void *context, int64_t run); /* or NULL */
    void (*on_verdict)(void *context, const struct action *action, const struct verdict *verdict);
};

struct decider {
    struct session_facts facts;
    struct history history;
    struct replay replay;
    struct counterfactual counterfactual;
    struct observer observer;
    struct run_watcher runs;
    struct holds holds;
    struct log_room log_room;
    int64_t session;              /* its record, or 0 before the start */
    const char *fault;            /* if not NULL, why it must refuse everything */
    const char *ended_by;         /* the limit that ends the session, or NULL */
    const char *end_cause;        /* as in `struct session_end` */
    bool locked;                  /* the latest attempt to write got the history's lock */
    VEC(struct action *) running; /* by id */
    size_t running_commands;
    bool watches_reads;
    VEC(struct ending) endings;
    size_t held_bytes;
};

/* Opens the history. Call decider_close even if this fails. */
bool decider_open(struct decider *decider, const char *history_path, struct error *err) MUST_CHECK;
bool decider_start(struct decider *decider, const struct session_facts *facts,
                   const struct policy *policy, struct error *err) MUST_CHECK;
/* Catches the policy up on the past, without the lock, and records the change. After a failure, the
 * old one is still in force. */
bool decider_change_policy(struct decider *decider, const struct session_facts *facts,
                           const struct policy *policy, struct error *err) MUST_CHECK;
/* Records the end of the session, with the outcome of what still runs as unknown. */
bool decider_close(struct decider *decider, int status, struct error *err) MUST_CHECK;
/* All of that but history_close, for a caller with other work to do while the disk is busy. */
bool decider_end(struct decider *decider, int status, struct error *err) MUST_CHECK;

/* Before an action waits for the sandbox, which may never answer. If there is no room to keep it,
 * this gives it a fault and returns false, and it must be decided at once. */
bool decider_hold(struct decider *decider, struct action *action);

/* Takes `action`. An action is allowed only once its record is committed; any fault refuses. The
 * verdict lives in `arena`. A further round has been counted already, so it passes even if it would
 * have to wait; it is then freed, nothing is recorded, and the verdict has the id of the first. */
struct verdict decider_decide(struct decider *decider, struct action *action, struct arena *arena);
/* Ends the wait of the held action `id`, whose asker has gone. It is refused and freed, without a
 * call to `on_verdict`. Does nothing unless it is held. */
void decider_withdraw(struct decider *decider, int64_t id);
/* Once the outcomes of all that has ended are known: decides the held actions whose wait is over.
 */
void decider_review(struct decider *decider);

/* The verdict that decider_decide would give, with no id. Nothing is recorded, counted or used up,
 * and `action` stays the caller's. */
struct verdict decider_foresee(struct decider *decider, struct action *action, struct arena *arena);

/* Whether the sandbox may have something to report. A reader can outlive its command. */
static inline bool decider_may_lack_news(const struct decider *decider)
{
    return decider->running_commands || decider->watches_reads;
}

/* Whether an outcome that has not been reported yet could matter to the action: to its verdict, or
 * because a command is running that it does not descend from, and may have waited for. */
bool decider_needs_outcomes(const struct decider *decider, struct action *action);

/* NULL unless it is running. */
struct action *decider_running(const struct decider *decider, int64_t id);
struct action *decider_running_command(const struct decider *decider, int64_t id);
/* Reads an allowed command of this session from the history, into `found` and its arena. */
bool decider_look_up_command(struct decider *decider, int64_t id, struct action *found,
                             struct error *err) MUST_CHECK;

/* Notes the end of a running action. `output` is in its arena; `reason` says what went wrong, or is
 * "". The record is written by the next decision or decider_flush; until it has been, every
 * decision fails. */
void decider_record(struct decider *decider, struct action *action, enum outcome outcome,
                    struct value output, const char *reason);
/* Commits a record of the session's that no rule can see. */
bool decider_append(struct decider *decider, struct record *record, struct value body,
                    struct error *err) MUST_CHECK;
/* Takes an action that has happened without a decision. It is recorded as allowed, with that
 * output, on the same terms. */
void decider_witness(struct decider *decider, struct action *action, struct value output);
/* Between requests. It also keeps the checkpoints recent, in case the session is killed. */
void decider_flush(struct decider *decider);
/* Every SECONDS_BETWEEN_SEALS: signs what the session has recorded since its last seal. */
void decider_seal(struct decider *decider);
