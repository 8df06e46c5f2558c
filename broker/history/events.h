/* Records as the events that a policy sees. */
#pragma once

#include "broker/history/history.h"
#include "policy-lang/policy.h"

struct past_session {
    int64_t seq; /* of its start, or 0 in an empty place */
    const char *id;
    const char *agent;
    const char *policy; /* its hash */
    const char *terms;  /* the name of its other record */
    struct value facts; /* all that its start records */
    /* The records between which those two are known to be in force, or zeroes. */
    int64_t policy_from, policy_until;
    struct arena policy_arena;
    struct arena arena;
};

/* The sessions that were met lately, since the records of several may alternate. */
struct session_cache {
    struct past_session places[8];
    size_t oldest;
    int64_t request_seq; /* the latest request that was read, for its outcome */
    struct buffer request;
};

/* The session, with the policy that it had at the record `at`. It lasts until the next call. Only
 * for a history that stands still. */
const struct past_session *session_cache_get_at(struct session_cache *cache,
                                                struct history *history, int64_t seq, int64_t at,
                                                struct error *err);
void session_cache_free(struct session_cache *cache);

/* The agent that a request's note names, or NULL if it was the session's. */
const char *agent_in_note(struct span note, struct arena *arena);

/* The first or only event of a request or outcome, but for its action, agent, session and values.
 */
struct policy_event event_of(const struct record *record);
/* The record that the event at a position comes from. */
static inline int64_t record_at(int64_t position)
{
    return position / 2;
}
/* The whole of a record's first event. It lasts as long as `arena`, and until `sessions` is next
 * used. */
bool events_read(struct session_cache *sessions, struct history *history,
                 const struct record *record, struct policy_event *event, struct arena *arena,
                 struct error *err) MUST_CHECK;
/* The `allowed` or `denied` event that follows a request's. */
struct policy_event verdict_event(struct policy_event request, bool allowed);
