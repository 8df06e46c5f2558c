/* One session from its start to its end: the plan, the sandbox, the loop and the history. */
#pragma once

#include "broker/config/config.h"
#include "broker/config/json.h"
#include "broker/isolation/decide.h"
#include "shell-shim/shim.h"

/* Whoever has started a resident session. */
struct starter {
    int lifeline; /* the session ends when this stream does */
    int output;   /* for `tell` */
    /* Is given `session.info` once the session is ready. If it fails, so does the session. */
    bool (*tell)(struct starter *starter, json_t *info, struct error *err);
    bool leaves; /* once it has been told, and the session goes on */
};

struct session_options {
    const struct workspace *workspace;
    const struct config *config;
    const char *agent;
    char *const *argv;                  /* or NULL for a resident session */
    int (*built_in)(char *const *argv); /* or NULL. It runs in the sandbox in place of an exec */
    const struct isolation *isolation;  /* as another session chose it, or NULL */
    int64_t owed_to;      /* the overlooked action that led to a server's session, or 0 */
    int revisions;        /* for a server's session, the nursery's channel for reloads, or 0 */
    bool without_sandbox; /* it only decides: its loop has no network, and a closed `shim` */
    int idle_seconds; /* if not 0, it ends after so long without a client, or without its history */
    /* resident.h sets these two. The session releases its registration as its last act. */
    struct registration *registration;
    struct starter *starter;
    bool review;             /* it works in the review of its name, so it needs a registration */
    bool is_nameless;        /* nobody has been told that name */
    struct tenancy *tenancy; /* of that review; the session sets it */
    struct shim *shim;       /* from session_fork_shim, or NULL. The session takes it */
};

/* Lets the kernel make a sandbox's namespaces while the caller reads its settings. Only for a
 * session that the same process will run, and not in a review. */
bool session_fork_shim(struct shim *shim, struct error *err);

/* Runs one command in a new sandbox, and sets the status that it ended with. */
bool session_run(const struct session_options *given, int *exit_status,
                 struct error *err) MUST_CHECK;
