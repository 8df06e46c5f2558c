/* The mentioned names of files that have several, since a write through one changes them all. They
 * are looked for only once such a file is written. */
#pragma once

#include <sys/stat.h>

#include "shell-shim/plan.h"

struct aliases {
    const struct plan *plan;
    void *by_inode;
    struct timespec searched; /* when, or zero if nothing is known */
};

/* The names may include some that have since been removed or replaced. NULL, with errno, if
 * they cannot be told. */
const string_vec *aliases_of(struct aliases *aliases, const struct statx *file);
/* These two are only needed once there has been a search. After `file` has got the name `path`: */
void aliases_add(struct aliases *aliases, const struct statx *file, const char *path);
/* After a link to it has been made, if both names have been added. */
void aliases_count_link(struct aliases *aliases, const struct statx *file);
/* After a folder has moved. */
void aliases_forget(struct aliases *aliases);
