/* Where reads are watched. A pattern that starts with `*` could match anywhere, and listing all
 * installed software would take seconds, so there only the other patterns count. */
#pragma once

#include "shell-shim/plan.h"

/* Under a microVM, the host watches its own files and the guest the rest. */
enum read_side {
    SIDE_HOST = 1 << 0,
    SIDE_PRIVATE = 1 << 1,
};

/* A mount, or a part of one, without the regions below it. */
struct region {
    const char *path;
    bool is_watched; /* on this side */
    bool is_software;
};

struct regions {
    const struct plan *plan;
    VEC(struct region) all;
    struct file_rules anchored; /* the patterns that do not start with `*` */
    string_vec clues;           /* every mentioned path contains one */
    void *hidden;               /* a tsearch tree of the paths that only the host can read */
    struct arena arena;
};

void regions_find(struct regions *regions, const struct plan *plan, unsigned sides);
/* The nearest around `path`, or NULL. */
const struct region *region_of(const struct regions *regions, const char *path);

/* Whether the file at `path`, which lies in `region`, is to be watched. */
bool region_wants_file(const struct regions *regions, const struct region *region,
                       const char *path);
/* Whether that folder belongs to `region`, and could hold such a file at any depth. */
bool region_wants_folder(const struct regions *regions, const struct region *region,
                         const char *path);
