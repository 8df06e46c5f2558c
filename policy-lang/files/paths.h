/* Sets of paths, as unions of globs with exceptions. A result may hold more paths than the exact
 * one, never fewer. Sets are immutable, and share their parts. */
#pragma once

#include "common/arena.h"
#include "policy-lang/schema.h"

/* Globs are written as in a `struct file_pattern`. */
struct path_term {
    const char *glob;
    const char *const *exceptions;
    size_t exception_count;
};

/* All zeroes is empty. */
struct path_set {
    const struct path_term *items;
    size_t count;
};

extern const struct path_set all_paths;

/* From the text between a pattern's wildcards. */
const char *glob_from_parts(struct arena *arena, struct spans parts);

/* The paths that match any of the globs or, unless `matching`, none of them. */
struct path_set paths_by_globs(struct arena *arena, struct string_list globs, bool matching);
struct path_set paths_in_any(struct arena *arena, const struct path_set *sets, size_t count);
struct path_set paths_in_both(struct arena *arena, struct path_set a, struct path_set b);
