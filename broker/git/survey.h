/* Finds everything that the host's git may enter from a workspace: its repository, and that one's
 * worktrees, submodules and gitlinks, at any depth. All paths are resolved. */
#pragma once

#include "broker/git/reach.h"
#include "common/arena.h"

struct git_folder {
    const char *path;
    const char *common; /* differs from `path` for a linked worktree; "" if it leads nowhere */
    const char *tree;   /* or NULL */
};

struct git_tree {
    const char *path;
    const char *folder;
    const char *common;
};

/* An entry that sends git to another folder: a `.git` file, a `commondir`, or a link. */
struct git_pointer {
    const char *entry;
    const char *target; /* "" if it leads nowhere */
};

/* Set `arena` and `reach`, and zero the rest. */
struct git_survey {
    struct arena *arena;
    const struct git_reach *reach;
    VEC(struct git_folder) folders;
    VEC(struct git_tree) trees;
    VEC(struct git_pointer) pointers; /* only those within reach */
    bool incomplete;                  /* something could not be read, and `error` says what */
    struct error error;
};

void git_survey_workspace(struct git_survey *survey, const char *root);
/* Adds a working tree that may no longer be found from the workspace. */
void git_survey_tree(struct git_survey *survey, const char *tree);
void git_survey_free(struct git_survey *survey);
