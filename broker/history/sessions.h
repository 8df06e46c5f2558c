/* Sessions' own records, and telling a running session from one that was killed. A running one
 * holds a lock on the byte of the write-ahead log whose offset is its record's seq. */
#pragma once

#include "broker/history/terms.h"

struct session_facts {
    const char *id;
    const char *agent;
    const char *workspace;
    const char *isolation;
    const char *accel; /* "" but for a microVM */
    const char *isolation_reason;
    const struct policy_source *policy_sources;
    size_t policy_source_count;
    const char *image; /* or NULL for the host's system */
    bool observes;
    const char *server;                    /* the local MCP server that it runs, or NULL */
    const struct respellings *respellings; /* of its policy, or NULL */
};

/* As the history names it. */
const char *sessions_policy_hash(const struct session_facts *facts, struct arena *arena);

/* The name of the user that this process runs as. */
const char *sessions_user(struct arena *arena);
/* Of a session that has another connection to the history. */
bool sessions_is_running(const struct history *history, int64_t session);

/* These five need the history's lock. */

/* Ends each killed session, with its running actions' outcomes unknown. Visits what it appends. */
bool sessions_close_killed(struct history *history, record_visitor *visit, void *context,
                           struct error *err) MUST_CHECK;
bool sessions_start(struct history *history, const struct session_facts *facts, int64_t *session,
                    struct error *err) MUST_CHECK;
/* The session's later requests are decided by the policy of `facts`. */
bool sessions_change_policy(struct history *history, int64_t session,
                            const struct session_facts *facts, struct error *err) MUST_CHECK;
/* With each action that is allowed only because of --observe. It writes one record a session. */
bool sessions_mark_overlooking(struct history *history, int64_t session, const char *id,
                               struct error *err) MUST_CHECK;
/* `status` is the exit status of `weir run`, or -1 if it is not known. `limit` is the one that
 * ended it, or NULL. */
bool sessions_end(struct history *history, int64_t session, int status, const char *limit,
                  struct error *err) MUST_CHECK;

/* For a reader: shadows the `actions` view with one in which the actions of killed sessions are
 * unknown, as the next session will record, and not running. */
bool sessions_show_killed(struct database *database, struct error *err) MUST_CHECK;
