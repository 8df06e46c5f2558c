/* What the real files were when a review's changes to them were first seen, or last applied. A
 * file's times say only that the host has touched it. This says whether that changed anything, and
 * tells the host's changes from an apply's. Losing it makes more things conflicts. */
#pragma once

#include "broker/review/entry.h"

struct base {
    const char *path;
    struct tree_entry entry; /* its kind, mode and version */
    struct fingerprint print;
};

struct baseline {
    const char *file;
    struct arena *arena;
    void *bases; /* a tree for tsearch */
    bool is_dirty;
};

void baseline_load(struct baseline *baseline, const char *review_folder, struct arena *arena);
const struct base *baseline_find(const struct baseline *baseline, const char *path);
/* `base.path` must last as long as the arena. */
void baseline_set(struct baseline *baseline, struct base base);
bool baseline_save(struct baseline *baseline, struct error *err) MUST_CHECK;
void baseline_free(struct baseline *baseline);
