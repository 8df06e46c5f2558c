/* What git's settings can do, and so which may cross the sandbox's boundary. */
#pragma once

#include "broker/git/config.h"
#include "broker/git/reach.h"

/* A repository's configuration file that the agent could write. */
struct git_change {
    const char *folder; /* the git folder that it belongs to */
    const struct git_config *before;
    const struct git_config *after;
    const struct git_reach *reach;
};

/* Whether the agent may set `key` in an existing repository. A NULL `value` asks about removal. */
bool git_may_carry_back(const struct git_change *change, const char *key, const char *value);
/* Whether a setting may stay in a file that had no guard. */
bool git_is_harmless(const struct git_change *change, const char *key, const char *value);
/* Whether a setting is known to make git run a program. */
bool git_runs_program(const struct git_change *change, const char *key, const char *value);

/* Whether one of the user's global settings is of use in the sandbox, and no secret. */
bool git_is_preference(const char *key, const char *value);

/* `*` in `pattern` matches anything, dots included. */
bool git_key_matches(const char *key, const char *pattern);
