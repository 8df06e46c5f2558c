/* The folders in which a mentioned file is or could appear. Each is listed once, and then watched.
 */
#pragma once

#include "shell-shim/reads/targets.h"

struct folder {
    int watch;
    const struct region *region;
    char path[];
};

struct folders {
    struct targets *targets;
    struct watch_queue queue;
    void *all; /* a tsearch tree, by watch */
};

/* Watches what is wanted of the folder at `path`, at any depth. One that has gone is no failure. */
bool folders_scan(struct folders *folders, const char *path, enum finding finding,
                  struct error *err) MUST_CHECK;
/* The same, for every region. */
bool folders_scan_all(struct folders *folders, enum finding finding, struct error *err) MUST_CHECK;
/* Leaves their watches to the kernel, since a scan will most likely find them under a new path. */
void folders_forget_below(struct folders *folders, const char *path);
void folders_forget(struct folders *folders, struct folder *folder);
