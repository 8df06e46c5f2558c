/* A reviewed workspace: the changes that sessions have made to a copy-on-write view of the real
 * one, kept under a name until they are applied or discarded. */
#pragma once

#include <time.h>

#include "broker/workspace.h"

/* A real folder, and what the sandbox has changed in it. */
struct review_layer {
    const char *real;  /* resolved */
    const char *upper; /* an upper folder of overlayfs, mounted with `userxattr` */
};

struct review {
    const char *name;
    const char *folder; /* in Weir's state. It holds all that belongs to the review */
    /* The workspace first, then any git folder that it has elsewhere. */
    VEC(struct review_layer) layers;
    struct timespec began; /* by the clock that stamps files. A fork has its origin's */
    bool is_running;       /* a session has it mounted, so no upper folder may be changed */
    int lock;
};

/* Finds it in any workspace. Until review_close, no other command can change it, and no session can
 * start on it. `surroundings` is from workspace_find_surroundings. */
bool review_open(struct review *review, const struct workspace *surroundings, const char *name,
                 struct arena *arena, struct error *err) MUST_CHECK;
void review_close(struct review *review);
