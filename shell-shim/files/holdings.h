/* The files that the sandbox's processes could still write, as /proc shows them: those that are
 * open for writing, or in a shared mapping. It is for where inotify cannot tell. */
#pragma once

#include <sys/stat.h>

#include "common/arena.h"

struct holding {
    dev_t device;
    ino_t inode;
};

struct holdings {
    bool are_listed;
    bool are_partial; /* after a fault, so any file may be held */
    VEC(struct holding) all;
};

/* The first call lists them, so it needs the shim's capabilities. */
bool holdings_include(struct holdings *holdings, const struct stat *file);
void holdings_free(struct holdings *holdings);
