/* Where a session works, and where Weir keeps what belongs to that place. */
#pragma once

#include "common/arena.h"

/* All paths are resolved. */
struct workspace {
    const char *root;
    const char *home;
    const char *cwd;        /* where Weir was started */
    const char *id;         /* a hash of `root`; the `tree` of what runs on it */
    const char *state_root; /* $XDG_STATE_HOME/weir */
    const char *state;      /* this workspace's folder in there, which may not exist yet */

    /* For a session under --review, whose `id` is the review's, and changes with a restore. */
    const char *review;       /* its folder, or NULL */
    const char *reviewed_git; /* the git folder outside `root` that it covers too, or NULL */
};

/* `chosen` is --workspace, or NULL for the root of the repository, else the working directory. */
bool workspace_find(struct workspace *workspace, const char *chosen, struct arena *arena,
                    struct error *err) MUST_CHECK;
/* For a command that starts no session and keeps no state, as in CI. The user needs no usable home.
 * A folder that no session could have, such as home, will do if it has settings, or if it was
 * neither `chosen` nor `needed`. */
bool workspace_find_to_read(struct workspace *workspace, const char *chosen, bool needed,
                            struct arena *arena, struct error *err) MUST_CHECK;
/* The folder of a configuration's `file`, as typed. If that cannot be a workspace, a folder in the
 * state that starts empty and belongs to that file. */
bool workspace_find_beside(struct workspace *workspace, const char *file, struct arena *arena,
                           struct error *err) MUST_CHECK;
/* Only `cwd`, `home` and `state_root`, for a command that works anywhere. */
bool workspace_find_surroundings(struct workspace *workspace, struct arena *arena,
                                 struct error *err) MUST_CHECK;
/* Where sessions keep what they know of the files that they see: the state, or the review's. */
static inline const char *workspace_records(const struct workspace *workspace)
{
    return workspace->review ?: workspace->state;
}

/* Gives surroundings a resolved `root`, unchecked. */
void workspace_move_to(struct workspace *workspace, const char *root, struct arena *arena);
bool workspace_create_state(const struct workspace *workspace, struct error *err) MUST_CHECK;

/* Gives the real workspace another `tree`, and each review that it shows through, in running
 * sessions too, so that no earlier test run opens their gates. */
bool workspace_renew_tree(const struct workspace *workspace, struct error *err) MUST_CHECK;
/* The file whose version goes into that `tree`, once it exists. */
const char *workspace_renewal_mark(const struct workspace *workspace, struct arena *arena);
/* The present `tree` of a workspace or review. The mark may be NULL. Returns NULL, with errno set,
 * if it cannot be told whether the mark exists. */
const char *workspace_tree(const char *id, const char *renewal_mark, struct arena *arena);

/* For a message: `weir trust`, and where to run it unless Weir was started there. */
const char *workspace_trust_command(const struct workspace *workspace, struct arena *arena);

/* A path from the command line, made absolute: it may start with "~/". */
const char *workspace_typed_path(const struct workspace *workspace, const char *typed,
                                 struct arena *arena);
/* A resolved path as rules see it: "." or "./x" in the workspace, "~/x" in home, else absolute. */
const char *workspace_spell(const struct workspace *workspace, const char *path,
                            struct arena *arena);
