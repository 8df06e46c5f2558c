/* What appears in the watched folders while the sandbox runs, from either side of it. */
#pragma once

#include "shell-shim/reads/folders.h"

/* A mentioned file that has appeared too lately for its own watch to have seen everything. */
struct arrival {
    int folder; /* its watch */
    char *path;
    bool awaits_maker; /* whose open reads nothing */
    bool was_missed;   /* it had gone before it could be watched */
    bool is_old;       /* from the round before */
};

struct arrivals {
    struct folders *folders;
    VEC(struct arrival) all;
    struct buffer opened; /* other mentioned paths that were, each with its NUL */
};

/* Deals with the events that have been taken, and sets `*folders_moved` if any may have. */
bool arrivals_advance(struct arrivals *arrivals, bool *folders_moved, struct error *err) MUST_CHECK;
/* After the targets have had their turn: finds those of `opened` that are not among them. An
 * overlay or a network file system does not tell of a file that appears beneath it. */
bool arrivals_find_unannounced(struct arrivals *arrivals, struct error *err) MUST_CHECK;
