/* How a review's workspace differs from the real one, apart from its repositories. Finding that
 * takes time in proportion to the upper folder, and to what was deleted. */
#pragma once

#include "broker/review/changes/baseline.h"
#include "broker/review/review.h"

/* What an apply calls a file in the moment before it takes its place. */
#define STAGED_NAME ".weir-apply.tmp"

struct change {
    const char *path;         /* relative to the workspace */
    struct tree_entry before; /* the real one, as it is now */
    struct tree_entry after;
    struct fingerprint print; /* of `after`, once that has been read. Only that is applied */
    long parent;              /* the index of its folder's change, or -1 if that has none */

    bool has_children;   /* other changes lie in it */
    bool is_under_cover; /* in a folder that hides the real one's entries */
    bool is_past_link;   /* a real folder on its way is a link */
    bool folder_changed; /* on the host, the nearest real folder has, since the review began */
    bool folder_moved;   /* and one on its way was put there since */

    const char *conflict;   /* what the host has done to it meanwhile, or NULL */
    const char *hazard;     /* how it would come to run on the host, or NULL */
    size_t hazard_from;     /* the length of the shortest path that an --allow of it may name */
    const char *repository; /* the nested `.git` that it is, or lies in, or NULL */
    bool is_applied;
    bool is_left; /* it is not among those asked for, or has turned out to be none */
};

typedef VEC(struct change *) change_vec;

/* Something that cannot come back. */
struct omission {
    const char *path;
    const char *reason;
};

struct changes {
    const struct review *review;
    struct arena *arena;
    int real; /* descriptors of the two roots */
    int upper;
    VEC(struct change) list; /* by path, with a folder just before what it holds */
    VEC(struct omission) omissions;
    const char *git_folder;  /* the workspace's own, if it lies there under any name, or NULL */
    string_vec repositories; /* the working trees of the nested ones */
    struct baseline baseline;
    VEC(int64_t) renames; /* when each real file was renamed in the review */
};

#define CHANGES_EACH(change, changes)   \
    VEC_EACH (change, &(changes)->list) \
        if (!(change)->is_left)

/* Fills in all but the hazards, and brings the baseline up to date. Free it even after a failure.
 */
bool changes_find(struct changes *changes, const struct review *review, struct arena *arena,
                  struct error *err) MUST_CHECK;
void changes_free(struct changes *changes);

/* Leaves all that is not at or below one of `paths`, nor a folder that such a change needs. */
bool changes_select(struct changes *changes, struct string_list paths,
                    struct error *err) MUST_CHECK;
/* Leaves what cannot be done without something that is left: all that lies in a folder that is not
 * made, and the removal of one that is not emptied. */
void changes_leave_dependents(struct changes *changes);

/* False for a folder that only comes or goes with what it holds. */
static inline bool change_is_worth_listing(const struct change *change)
{
    return !change->has_children || entry_has_contents(&change->before) ||
           entry_has_contents(&change->after);
}

/* Sets its `print`, unless that is known. */
bool change_pin(const struct changes *changes, struct change *change, struct error *err) MUST_CHECK;
/* Of all that is not left, with `git` from commits_describe. It pins them. */
const char *changes_digest(struct changes *changes, struct span git, struct error *err);
