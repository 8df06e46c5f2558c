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
    /* These are only for auditors, and may be left out. */
    const char *name;
    bool runs_command; /* its first exec is the command that it was started for */
    struct value configuration;
    const struct policy *policy; /* as loaded from `policy_sources` */
};

struct session_end {
    int status;        /* the exit status of `weir run`, or -1 if it is not known */
    const char *limit; /* the one that ended it, or NULL */
    const char *cause; /* "stopped" or "failed", or NULL if it ended with its command */
};

/* As the history names it. */
const char *sessions_policy_hash(const struct session_facts *facts, struct arena *arena);

/* The name of the user that this process runs as. */
const char *sessions_user(struct arena *arena);
/* Of a session that has another connection to the history. */
bool sessions_is_running(const struct history *history, int64_t session);
/* For a reader that asks that: a descriptor for its `wal`, or -1 if nothing can be running. */
int sessions_open_locks(struct database *database);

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
bool sessions_end(struct history *history, int64_t session, struct session_end end,
                  struct error *err) MUST_CHECK;

/* For a reader: makes every view show killed sessions as the next session will record them, and
 * not as running. Call it again, between statements, to see those that were killed since. */
bool sessions_show_killed(struct database *database, struct error *err) MUST_CHECK;
