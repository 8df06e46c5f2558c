/* Goes through all that lies below a folder, whatever modes the sandbox has given it. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"

struct tree_entry {
    int folder;
    const char *name;
    const char *below;  /* its path from the top, after a slash */
    unsigned char type; /* a DT_ constant, never DT_UNKNOWN */
};

struct tree_walk {
    /* For a folder, returns whether to enter it. */
    bool (*visit)(const struct tree_entry *entry, void *context);
    void *context;
    int failure; /* result: why some folder could not be read, or 0 */
    struct buffer below;
};

/* Follows no link. The calling thread must have CAP_DAC_OVERRIDE permitted, and not in effect. */
void tree_walk(struct tree_walk *walk, int folder, const char *name);
/* False too if that cannot be told. */
bool folder_has_entries(int folder, const char *name);

DIR *tree_list(int folder, const char *name);
