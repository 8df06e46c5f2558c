/* How git finds its way between working trees and git folders. Paths that are passed in and
 * returned are resolved, and NULL stands for "nowhere". */
#pragma once

#include "broker/git/config.h"
#include "common/path.h"

const char *git_join(struct arena *arena, const char *folder, const char *name);
/* Whether there is an entry at `path`, be it a dangling link. */
bool git_exists(const char *path);
/* Resolves any `path`, which need not exist. One that passes through /proc leads nowhere, since it
 * would lead each process to another place. */
const char *git_resolve(struct arena *arena, const char *base, const char *path);

/* Where the `.git` of `tree` leads, be it a folder, a link or a file. */
const char *git_folder_of(struct arena *arena, const char *tree);
/* Where the `commondir` of `folder` leads, or `folder` if it has none. */
const char *git_common_of(struct arena *arena, const char *folder);
/* The working tree that `folder` names as its own. */
const char *git_tree_of(struct arena *arena, const char *folder);
/* COMMON, if `folder` is COMMON/worktrees/NAME. */
const char *git_worktree_owner(struct arena *arena, const char *folder);

/* Parses the file `name` in a git folder, without what it includes. False if it cannot. */
bool git_read_config(struct git_config *config, const char *folder, const char *name);

/* Whether git would take `folder` for a git folder. */
bool git_is_folder(struct arena *arena, const char *folder);
