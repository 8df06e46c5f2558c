/* A session's hold on the review that it works in. */
#pragma once

#include "broker/review/lookout.h"
#include "broker/session/session.h"

struct tenancy {
    struct arena arena;
    struct review review; /* not locked */
    struct overlay overlay;
    struct workspace workspace; /* as the session is to have it */
    /* What `workspace.id` points to. The sessions of local MCP servers share this memory, and so
     * follow a restore. */
    char *tree;
    int running;
    bool is_fork;
    bool was_rewound;
    const struct plan *plan;
    struct lookout lookout; /* the session starts and stops it */
};

/* Makes or resumes the review of the session's name, and puts it in place of the workspace. This
 * process must have no other thread. */
struct tenancy *tenancy_begin(const struct session_options *options, struct error *err);
/* Completes the sandbox's plan. `tenancy` may be NULL. */
void tenancy_plan(struct tenancy *tenancy, struct plan *plan);
/* Once nothing runs in it. Says how to go on, and frees. `tenancy` may be NULL. */
void tenancy_end(struct tenancy *tenancy, const struct session_options *options);

/* For a session without --review, which must not be taken for one that has it. */
bool tenancy_check_name_is_free(const struct registration *claim, struct error *err) MUST_CHECK;
