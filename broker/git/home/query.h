/* Asks the host's git for the user's settings. Only conditional includes need that. */
#pragma once

#include "broker/git/sources.h"
#include "broker/view/view.h"

struct git_query {
    pid_t pid; /* 0 if none is running */
    int output;
};

/* Does nothing if there is no git on PATH that the sandbox can't alter. */
void git_query_start(struct git_query *query, const struct view *view);
/* Replaces the values of `global` with git's answer, if there is a complete one. */
void git_query_collect(struct git_query *query, struct git_sources *global);
void git_query_cancel(struct git_query *query);
