/* How far a history has been sent to one destination. Cursors are in Weir's state, where no sandbox
 * can move them, and go by the history's path. */
#pragma once

#include "common/text/digest.h"

struct record_mark {
    int64_t seq;
    char hash[2 * DIGEST_BYTES + 1]; /* empty if it is not known */
};

struct cursor {
    const char *path;
    int lock;
    const char *destination; /* for messages, so it holds no credential */
    struct record_mark sent; /* all up to it has been answered; zeroes before the first */
    int64_t owed;            /* the first record of those that the collector turned down, or 0 */
    int64_t pruned;          /* up to which record the history was known to be pruned; -1 if new */
};

/* Reads it, and keeps it from other processes. `filters` tells it from others with that
 * destination. Call cursor_close even if this fails. */
bool cursor_open(struct cursor *cursor, const char *state_root, const char *history,
                 const char *destination, const char *filters, struct arena *arena,
                 struct error *err) MUST_CHECK;
bool cursor_save(const struct cursor *cursor, struct error *err) MUST_CHECK;
void cursor_close(struct cursor *cursor);

/* Removes those of that destination, whatever their filters, and adds their number to `*count`. */
bool cursors_remove(const char *state_root, const char *history, const char *destination,
                    size_t *count, struct error *err) MUST_CHECK;

struct cursor_place {
    int64_t seq;
    const char *destination;
};

/* For `weir log prune`: the place of this user's cursor that is furthest behind in that history,
 * with a `seq` of INT64_MAX if there is none. The record `seq` and all after it are still needed.
 * `weir log export --endpoint URL --forget` removes a cursor. */
bool cursors_furthest_behind(const char *state_root, const char *history,
                             struct cursor_place *place, struct arena *arena,
                             struct error *err) MUST_CHECK;
