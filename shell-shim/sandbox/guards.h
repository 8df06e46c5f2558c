/* Applies a plan's guards, and keeps them applied while the host changes the files beneath. */
#pragma once

#include "common/error.h"
#include "shell-shim/plan.h"

struct guards {
    const struct plan *plan;
    int root;
    int backstage; /* a folder that the sandbox cannot reach, with the masks in it */
    int mirror;    /* there too: a second view of all the files, which takes the pins */
    int *watches;  /* for the first guard of each folder, the descriptor that raises SIGIO */
    bool applied;
};

bool guards_make_masks(int backstage, struct error *err) MUST_CHECK;
/* While `root` is still writable, and once the plan's mounts are in it. Takes `backstage`. */
bool guards_prepare(struct guards *guards, const struct plan *plan, int root, int backstage,
                    struct error *err) MUST_CHECK;
/* Once `root` is read-only, and again after each SIGIO. After a failure the session must end. */
bool guards_apply(struct guards *guards, struct error *err) MUST_CHECK;

/* On the host, once a session that failed is over: sets aside all that must be absent, which the
 * sandbox may have created as it was being ended. Reports each, unless `failure` says the same. */
void guards_sweep(const struct plan *plan, const struct error *failure);

/* Covers an entry with an empty one that nobody can open. Sets errno. */
bool guards_mask(int backstage, int dir, const char *name, bool is_folder);
