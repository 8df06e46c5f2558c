/* A workspace that starts empty, and goes with its sandbox. It lies in Weir's state, which no other
 * sandbox sees, and is locked for as long as it is in use. */
#pragma once

#include "broker/workspace.h"

struct scratch {
    struct workspace workspace;
    const char *folder; /* which holds the workspace and its state */
    int lock;
};

/* `owner` is the operator's workspace. It first removes those whose processes were killed. Call
 * scratch_remove even if it fails. */
bool scratch_make(struct scratch *scratch, const struct workspace *owner, const char *name,
                  struct arena *arena, struct error *err) MUST_CHECK;
void scratch_remove(struct scratch *scratch);
/* Removes those that are not in use. */
void scratch_sweep(const char *state_root);
