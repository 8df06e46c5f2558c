/* How reviews lie in Weir's state. Each is a folder, STATE/reviews/NAME, that holds these. */
#pragma once

#include "broker/config/json.h"
#include "broker/review/review.h"

#define REVIEWS_FOLDER "reviews"

#define REVIEW_ABOUT "about"       /* `began` and the real folders. Without it there is no review */
#define REVIEW_TREE "tree"         /* the `tree` of what runs on it */
#define REVIEW_SETTINGS "settings" /* how its last session was started */
#define REVIEW_LAYERS "layers"     /* the upper folders, named 0, 1... */
#define REVIEW_WORK "work"         /* overlayfs's own, named alike */
#define REVIEW_RUNNING "running"   /* locked by its session */
#define REVIEW_BLANK "blank"       /* exists if its last session left nothing to review */
#define REVIEW_UNSYNCED "unsynced" /* see durability.h */
#define REVIEW_BASELINE "baseline" /* see baseline.h */
#define REVIEW_SNAPSHOTS "snapshots" /* see snapshots.h */
#define REVIEW_RESTORING "restoring" /* the label of a restore that has begun and not ended */

/* For `report`, with the name twice. */
#define REVIEW_IS_KEPT                                                                           \
    "the changes are kept in the review %s. See them with `weir session diff %s`, then `apply` " \
    "or "                                                                                        \
    "`discard` them"

enum {
    REVIEW_TREE_DIGITS = 16
};

enum patience {
    WAIT_FOR_LOCK,
    FAIL_IF_LOCKED, /* for a session, which must not wait for a person to answer `apply` */
};

const char *review_path(const struct review *review, const char *file, struct arena *arena);

/* As review_open, but it finishes no interrupted restore. Fails with ENOENT if there is no such
 * review, or EBUSY. */
bool review_lock(struct review *review, const char *state_root, const char *name,
                 enum patience patience, struct arena *arena, struct error *err) MUST_CHECK;
/* Locks the name. If it has no review, there are no `layers` and the folder is empty. */
bool review_claim(struct review *review, const char *state_root, const char *name,
                  struct arena *arena, struct error *err) MUST_CHECK;
void review_add_layer(struct review *review, const char *real, struct arena *arena);
/* Those that a session in that workspace has. */
void review_add_layers(struct review *review, const struct workspace *workspace,
                       struct arena *arena);
/* Records `layers` and `began`, which makes a claimed name a review. */
bool review_save(const struct review *review, struct error *err) MUST_CHECK;
/* Gives it a `tree` that nothing has run on, and puts that in `tree` unless that is NULL. */
bool review_renew_tree(const struct review *review, char *tree, struct error *err) MUST_CHECK;
bool review_has(const struct review *review, const char *file);
/* Empties the upper folders, all at once. No session may have them mounted. */
bool review_make_blank(const struct review *review, struct error *err) MUST_CHECK;
/* The name is free at once, however long the rest takes. */
bool review_remove(const struct review *review, struct error *err) MUST_CHECK;

/* Whether the name has a review that is not blank. It takes no lock. */
bool review_is_pending(const char *state_root, const char *name);
/* Adds those to `entries`, which is from registry_list, and clears old blank ones away. */
void review_add_to_list(const char *state_root, json_t *entries);
