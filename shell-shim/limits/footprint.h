/* How much memory the sandbox's processes hold, where no cgroup counts it. What the kernel can drop
 * and read again, such as programs and cached files, does not count. */
#pragma once

#include "shell-shim/limits/census.h"

struct holder {
    pid_t pid;
    pid_t thread; /* one that has the memory, since the first may have exited */
    pid_t parent;
    int64_t bytes;
    int64_t private_bytes; /* the part that is not in shared mappings, though a fork may share it */
};

/* All zeroes is the start. */
struct footprint {
    VEC(struct holder) holders;
    int64_t memfd_bytes;
    int64_t host_shared_bytes; /* when those were counted */
};

/* Quick, and too high by what processes share. `slack` is how much in memfds may go unnoticed. */
int64_t footprint_estimate(struct footprint *footprint, const pid_vec *pids, int64_t slack);
/* After an estimate: counts each page once. It takes milliseconds for each gigabyte. */
int64_t footprint_measure(struct footprint *footprint);
/* The one with the most bytes, or NULL if none has any. */
struct holder *footprint_largest(const struct footprint *footprint);

/* System V's shared memory, which outlasts its processes. */
int64_t segments_bytes(void);
/* Removes those that no process has attached. */
void segments_remove_unused(void);
