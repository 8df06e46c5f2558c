/* Finds the files in a patch for Codex's apply_patch. */
#pragma once

#include "common/arena.h"

enum {
    MOST_PATCH_PARTS = 500
};

struct patch_part {
    struct span text;
    const char *file; /* NULL only if the patch names none */
};

typedef VEC(struct patch_part) patch_parts;

/* At least one, and together they are the whole patch. A file that is moved has a part for each of
 * its names. It stops once it has more than the limit. */
patch_parts patch_split(struct span patch, struct arena *arena);
