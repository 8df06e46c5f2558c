/* One repository that a review has changed, and what applying would do to the real one. The steps
 * below fill it in their order. */
#pragma once

#include "broker/review/git/commits.h"
#include "broker/review/git/refs.h"

/* Where what `apply` overwrites stays, in the reflog. */
#define REPLACED_REF "refs/weir/replaced"
/* As a ref's value at the start: it was not recorded, and may have changed. */
#define UNKNOWN_VALUE "?"

enum move_kind {
    MOVE_CREATED,
    MOVE_ADVANCED,
    MOVE_SWITCHED, /* HEAD */
    MOVE_REWRITTEN,
    MOVE_DELETED,
    MOVE_CONFLICT, /* the real ref has moved too */
    MOVE_BROKEN,   /* its objects did not verify */
};

struct move {
    const struct ref *ref; /* as it is inside; its value is "" if it was deleted */
    const char *from;      /* the real value, or "" */
    enum move_kind kind;
    const char *caution; /* why it needs its own yes, or what is broken; else NULL */
    uint64_t hazards;    /* a bit for each of the repository's that its commits carry */
    bool is_accepted;
};

struct commit {
    const char *id;
    const char *subject;
    uint64_t hazards; /* its own, and those of its new ancestors */
};

/* An entry of an index that differs from a commit's. Each side is "MODE ID". */
struct staged {
    const char *path;
    const char *committed;
    const char *entry;
    bool is_unmerged;
    /* For one that is staged inside, and not just committed there. */
    const char *in_head; /* the entry of the commit that HEAD will have */
    size_t hazard_from;  /* as in a struct change, or 0 if it would not run on the host */
    bool is_withheld;    /* it would, and has no yes */
};
typedef VEC(struct staged) staged_vec;

enum {
    MAX_HAZARDS = 63 /* the last bit stands for any more */
};

struct repository {
    const struct review *review;
    struct arena *arena;
    const char *tree;
    const char *prefix;          /* "" for the workspace's own, else its path there and a slash */
    const char *folder, *common; /* the real ones, which a new repository lacks yet */
    const char *inside_folder, *inside_common; /* as the sandbox saw them */
    bool is_new;
    bool owns_refs; /* else it is a further worktree, with only a HEAD and an index of its own */
    bool is_sha256;

    struct refs real, inside, base;
    struct span base_config;
    VEC(struct move) moves;
    const char *scratch; /* a bare repository of Weir's own, once one is needed */
    const char *pack;    /* in there: the verified objects that the real one lacks, or NULL */
    const char *pivot;   /* the commit that `staged` is relative to, or "" */
    staged_vec staged;
    bool has_index;
    bool index_is_held; /* the agent's stays in the review, and the real one only follows HEAD */
    VEC(const struct commit *) commits; /* new ones, oldest first */
    string_vec hazards;                 /* paths in the workspace */
    size_t hazard_from[MAX_HAZARDS];    /* of each, as in a struct change */
    string_vec settings;                /* keys that would be carried back */
    struct span config;                 /* as it is inside */
    bool repoints_remote;
    bool settings_accepted;
    const char *unfinished; /* a remark on a rebase or merge that is under way inside, or NULL */
    string_vec notes;
    const char *fault; /* why nothing of it can come back, or NULL */
};
typedef VEC(struct repository) repository_vec;

/* find.c: those whose git folder the review has touched, outermost first. */
bool repositories_find(repository_vec *found, const struct review *review, struct arena *arena,
                       struct error *err) MUST_CHECK;
void repositories_free(repository_vec *found);
/* Whether it is a real repository, for which it sets the paths. */
bool repository_locate(struct repository *repository);
bool repository_read_real(struct repository *repository, struct error *err) MUST_CHECK;

/* base.c: the real refs and settings as the review found them, or as it was last applied. */
bool base_load(struct repository *repository, struct error *err) MUST_CHECK;
bool base_save(const struct repository *repository, struct error *err) MUST_CHECK;

/* moves.c */
void moves_find(struct repository *repository);
bool moves_classify(struct repository *repository, struct error *err) MUST_CHECK;
struct move *moves_get(const struct repository *repository, const char *name);
/* The commit that HEAD has once all moves are made, or only the accepted ones. */
const char *moves_head_commit(const struct repository *repository, bool only_accepted);
/* Takes back the acceptance of those that depend on one without it. */
void moves_settle(struct repository *repository);
/* The branch or tag under which a conflicting ref can come back. */
const char *move_aside_name(const struct repository *repository, const struct move *move);

/* staging.c */
bool staging_read(struct repository *repository, struct error *err) MUST_CHECK;
/* Once the objects are verified, sets `in_head`. */
bool staging_find_uncommitted(struct repository *repository, struct error *err) MUST_CHECK;
/* After staging_read: makes the review's index relative to the real HEAD, in place of the pivot. */
bool staging_catch_up(struct repository *repository, struct error *err) MUST_CHECK;
/* `head` is the commit that the real HEAD will have. */
bool staging_apply(struct repository *repository, const char *head, struct error *err) MUST_CHECK;

/* objects.c. Verifying marks the moves that are broken. */
bool objects_verify(struct repository *repository, struct error *err) MUST_CHECK;
bool objects_import(struct repository *repository, struct error *err) MUST_CHECK;
bool move_brings_objects(const struct move *move);
/* Lines for --stdin that select what the moves bring and the real repository lacks. */
void objects_add_range(const struct repository *repository, struct buffer *lines);

/* log.c: the new commits, and the files in them or in the index that would run on the host. */
bool log_read(struct repository *repository, const struct workspace *surroundings,
              struct error *err) MUST_CHECK;

/* config.c */
bool config_read(struct repository *repository, struct error *err) MUST_CHECK;
bool config_apply(struct repository *repository, struct error *err) MUST_CHECK;

/* summary.c. Names and lines are raw text. */
const char *summary_name(const struct repository *repository, const char *name);
const char *summary_of_move(const struct repository *repository, const struct move *move);
const char *summary_of_settings(const struct repository *repository);
/* The paths that those bits stand for, as a list for a message. */
const char *summary_of_hazards(const struct repository *repository, uint64_t hazards);
bool summary_is_empty(const struct repository *repository);
void summary_add(const struct repository *repository, struct commits_summary *summary);

/* update.c */
bool update_create_repository(struct repository *repository, struct error *err) MUST_CHECK;
bool update_refs(struct repository *repository, struct error *err) MUST_CHECK;
/* Gives what root's git has made to the owner of the workspace. */
void update_hand_over(const struct repository *repository);
bool update_keep_replaced(const struct repository *repository, const char *id, const char *what,
                          struct error *err) MUST_CHECK;
