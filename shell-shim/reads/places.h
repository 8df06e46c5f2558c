/* Where reads are watched. A pattern that starts with `*` could match anywhere, and listing all
 * installed software would take seconds, so there only the other patterns count. */
#pragma once

#include "shell-shim/plan.h"

/* Under a microVM, the host watches its own files and the guest the rest. */
enum read_side {
    SIDE_HOST = 1 << 0,
    SIDE_PRIVATE = 1 << 1,
};

/* A mount, or a part of one, without the places below it. */
struct place {
    const char *path;
    bool is_watched; /* on this side */
    bool is_software;
};

struct places {
    const struct plan *plan;
    VEC(struct place) all;
    struct file_rules anchored; /* the patterns that do not start with `*` */
    string_vec clues;           /* every mentioned path contains one */
    struct arena arena;
};

void places_find(struct places *places, const struct plan *plan, unsigned sides);
/* The nearest around `path`, or NULL. */
const struct place *place_of(const struct places *places, const char *path);

/* Whether the file at `path`, which lies in `place`, is to be watched. */
bool place_wants_file(const struct places *places, const struct place *place, const char *path);
/* Whether that folder belongs to `place`, and could hold such a file at any depth. */
bool place_wants_folder(const struct places *places, const struct place *place, const char *path);
