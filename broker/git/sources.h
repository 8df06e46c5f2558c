/* Reads configuration files together with all that they include, under any condition. */
#pragma once

#include "broker/git/config.h"
#include "broker/git/reach.h"

struct git_source {
    const char *path; /* absolute, but with its links and ".." as git would follow them */
    struct span text; /* `data` is NULL if there is no such file */
};

struct git_value {
    const char *key;
    const char *value;
    bool conditional; /* it came through an includeIf, which may not apply */
};

/* Set the first three, and zero the rest. */
struct git_sources {
    struct arena *arena;
    const char *home;
    const struct git_reach *reach;
    VEC(struct git_source) files;
    VEC(struct git_value) values; /* in the order that git reads them */
};

/* A file that can't be read or parsed is an error only within reach. */
bool git_sources_add(struct git_sources *sources, const char *path, struct error *err) MUST_CHECK;
/* The system's files and the user's. */
bool git_sources_add_global(struct git_sources *sources, struct error *err) MUST_CHECK;
void git_sources_free(struct git_sources *sources);

/* The host's $XDG_CONFIG_HOME/git/NAME. */
const char *git_user_file(const struct git_sources *sources, const char *name);
/* Makes a setting's path absolute. NULL if it is empty, is in git's installation or an unknown
 * user's home, or is relative while `base` is NULL. */
const char *git_expand_path(const struct git_sources *sources, const char *base, const char *value);
