/* The private folders, such as /tmp, whose files are in memory. Together they may take three
 * quarters of `limits.memory`, which leaves room to run `rm`. */
#pragma once

#include "shell-shim/plan.h"

struct folder {
    const char *path;
    int64_t usual_bytes; /* the kernel's own choice, which is never exceeded */
    int64_t usual_files;
    int64_t room; /* the size that it was given last */
    int64_t used;
    _Atomic bool is_full; /* and has been reported so */
};

struct folders {
    struct folder *items;
    size_t count;
    int64_t budget;
    int failure; /* an errno if one could not be sized */
};

void folders_find(struct folders *folders, const struct plan *plan, int64_t memory);
/* Lets each grow as far as the others leave room. Returns the bytes that they hold. For one thread
 * at a time. */
int64_t folders_fit(struct folders *folders);
/* The path of one that has become full since the last call, or NULL. For any thread. */
const char *folders_newly_full(struct folders *folders);
