/* What the real files were when a review's changes to them were first seen, or last applied. A
 * file's times say only that the host has touched it. This says whether that changed anything, and
 * tells the host's changes from an apply's. */
#pragma once

#include "broker/review/changes/entry.h"

struct base {
    const char *path;
    struct tree_entry entry; /* its kind, mode and version */
    struct fingerprint print;
    /* It was applied under the session that is running, whose overlay may still take its folder for
     * one of the review's own, and so would delete it without leaving a whiteout. */
    bool is_live;
};

struct baseline {
    const char *file;
    struct arena *arena;
    int64_t since; /* if not 0, the time that counts for other files, in place of `began` */
    void *bases;   /* a tree for tsearch */
    bool is_dirty;
};

void baseline_load(struct baseline *baseline, const char *review_folder, struct arena *arena);
const struct base *baseline_find(const struct baseline *baseline, const char *path);
bool baseline_is_live(const struct baseline *baseline, const char *path);
/* `base.path` must last as long as the arena. */
void baseline_set(struct baseline *baseline, struct base base);
void baseline_forget_live(struct baseline *baseline);
bool baseline_save(struct baseline *baseline, struct error *err) MUST_CHECK;
void baseline_free(struct baseline *baseline);
