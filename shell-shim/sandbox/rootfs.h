/* Builds the sandbox's tree of files, and makes it the root. */
#pragma once

#include "shell-shim/sandbox/guards.h"

#define VIEW_FOLDER "/view"

/* A root that is being built. */
struct rootfs {
    int root;
    int backstage; /* see guards.h */
    int proc;
};

/* Builds what needs no plan: /dev and /proc. `as_root` says that the kernel takes the caller for
 * root, whatever it appears as. */
bool rootfs_begin(struct rootfs *rootfs, bool as_root, struct error *err) MUST_CHECK;
/* Adds the plan's files with their guards, and makes it all the caller's root. For a file server,
 * `around` has the root's mounts, and the plan's files alone are in VIEW_FOLDER. */
bool rootfs_enter(struct rootfs *rootfs, const struct plan *plan, const struct plan *around,
                  struct guards *guards, struct error *err) MUST_CHECK;
