/* Reads a review's files as the sandbox saw them, with nothing mounted. No link is followed. */
#pragma once

#include "broker/review/review.h"
#include "common/file.h"
#include "common/path.h"

/* The two sides of one folder. Each is -1 if it is absent or hidden. */
struct inside {
    int upper;
    int lower;
};

/* `path` is resolved. Outside the review's layers there is nothing. */
struct inside inside_open(const struct review *review, const char *path);
/* A real folder, without the review's changes. */
struct inside inside_open_real(const char *path);
/* `path` is relative, and has no "..". */
struct inside inside_enter(const struct inside *folder, const char *path);
void inside_close(struct inside *folder);
#define cleanup_inside CLEANUP(inside_close)

static inline bool inside_exists(const struct inside *folder)
{
    return folder->upper >= 0 || folder->lower >= 0;
}

/* Whether the review has written or removed that entry, or something in it. */
bool inside_has_changed(const struct inside *folder, const char *name);
/* The entry's S_IFMT bits, or 0 if there is none. */
mode_t inside_type(const struct inside *folder, const char *name);
/* The names on both sides, sorted. Some may have been removed. */
struct string_list inside_list(const struct inside *folder, struct arena *arena);

/* Both take only a regular file, and fail with ENOENT if there is no entry. */
bool inside_read(const struct inside *folder, const char *name, size_t limit, struct buffer *out,
                 struct error *err) MUST_CHECK;
bool inside_copy(const struct inside *folder, const char *name, const char *to,
                 struct error *err) MUST_CHECK;

/* Whether the entry `path` of the real folder has been written since the review began. */
bool real_has_changed(const struct review *review, const char *path);
