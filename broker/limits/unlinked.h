/* Files that have no name any more, and still take room because a sandbox holds them. */
#pragma once

#include <sys/stat.h>

#include "common/memory.h"

struct unlinked_files {
    VEC(struct statx) all;
    /* Over two file systems, an overlay's files have another device than its folders. */
    VEC(dev_t) overlay_devices; /* each once */
};

/* Finds those that `root` or a descendant has open or mapped. `mask` is statx's. A file that is
 * only mapped may be known by no more than its device and the size of the mapping. */
void unlinked_find(pid_t root, unsigned mask, struct unlinked_files *found);
