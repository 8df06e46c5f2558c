/* Which of the host's places a sandbox could write. Unlike the view, this outlives the session. */
#pragma once

#include "shell-shim/plan.h"

struct git_place {
    const char *path;
    bool writable;
};

/* The innermost place that holds a path decides. All paths are resolved. */
struct git_reach {
    VEC(struct git_place) places;
};

void git_reach_add_mounts(struct git_reach *reach, const struct plan *plan);
bool git_reach_covers(const struct git_reach *reach, const char *path);
/* Whether `folder` is writable, or holds something that is. */
bool git_reach_touches(const struct git_reach *reach, const char *folder);
