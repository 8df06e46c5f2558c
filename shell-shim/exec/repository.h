/* Finds the repository of a git command, as git itself would. */
#pragma once

#include "shell-shim/exec/image.h"

/* The resolved common folder of the repository that a stopped git is about to work on, given its
 * --git-dir (or "") and its -C options. Returns "" if there is none, or if that is not certain. */
const char *repository_find(const struct image *image, const char *git_dir,
                            const char *const *directories, size_t count, struct arena *arena);
