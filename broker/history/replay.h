/* Keeps a policy's monitor in step with a history, of which it is only a cache. */
#pragma once

#include "broker/history/history.h"
#include "policy-lang/policy.h"

struct replay {
    struct history *history;
    const struct policy *policy;
    struct monitor *monitor; /* NULL when it has to be rebuilt */
    int64_t started_at;      /* the record that the oldest checkpoint or window began after */

    int64_t saved_at; /* the same, or where this session last saved them */
    size_t saved_bytes;

    /* The session of the latest record that was replayed. */
    int64_t session;
    const char *session_id;
    const char *agent;
    struct arena session_arena;
};

/* Builds the monitor from checkpoints and the records after them. It takes no lock. */
bool replay_rebuild(struct replay *replay, struct error *err) MUST_CHECK;
/* Drops the monitor, as when it has seen events that were then not committed. */
void replay_discard(struct replay *replay);

/* A record_visitor whose context is the replay. */
bool replay_record(const struct record *record, void *context, struct error *err);

/* The first or only event of a request or outcome, but for its action, agent, session and values.
 */
struct policy_event event_of(const struct record *record);
/* Observes the verdict that follows a request's event. */
void replay_verdict(struct replay *replay, struct policy_event request, bool allowed);

/* Under the lock: saves checkpoints, if the next start would otherwise have much to replay. */
bool replay_checkpoint(struct replay *replay, struct error *err) MUST_CHECK;
/* Whether replaying would now take much longer than saving does. */
bool replay_checkpoint_overdue(const struct replay *replay);
