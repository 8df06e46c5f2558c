/* Gives a session under namespaces a cgroup of its own, where one has been delegated to Weir. */
#pragma once

#include "common/arena.h"
#include "common/error.h"
#include "shell-shim/plan.h"

/* All zeroes is none. */
struct delegation {
    const char *path; /* of the session's cgroup */
    int folder;       /* which is locked while the session lives */
};

/* Moving into a cgroup takes milliseconds, which the defaults are not worth. */
static inline bool delegation_is_wanted(const struct ceilings *ceilings)
{
    return ceilings_ask_for_room(ceilings);
}

/* The cgroup in which sessions may make theirs, or NULL. It changes nothing. */
const char *delegation_find(struct arena *arena);

/* Sets `plan->cgroup`, if one is wanted and delegated. */
bool delegation_begin(struct delegation *delegation, struct plan *plan, struct arena *arena,
                      struct error *err) MUST_CHECK;
/* Once the sandbox has ended. */
void delegation_end(struct delegation *delegation, struct plan *plan);
