/* How far a history has been sent to one destination. Cursors are in Weir's state, where no sandbox
 * can move them, and go by the history's path. */
#pragma once

#include "common/digest.h"

struct cursor_place {
    int64_t seq; /* all up to this record has been accepted; 0 before the first */
    char hash[2 * DIGEST_BYTES + 1]; /* of that record */
    const char *destination;         /* for messages, so it holds no credential */
};

struct cursor {
    const char *path;
    int folder;
    int lock;
    struct cursor_place place;
};

/* Makes it if need be, and keeps it from other processes. `key` tells it from the history's others.
 * Call cursor_close even if this fails. */
bool cursor_open(struct cursor *cursor, const char *state_root, const char *history,
                 const char *key, const char *destination, struct arena *arena,
                 struct error *err) MUST_CHECK;
/* Reads its place, which is the start if it is new. */
bool cursor_load(struct cursor *cursor, struct error *err) MUST_CHECK;
/* Returns once `cursor->place` is on the disk. */
bool cursor_save(struct cursor *cursor, struct error *err) MUST_CHECK;
bool cursor_remove(struct cursor *cursor, struct error *err) MUST_CHECK;
void cursor_close(struct cursor *cursor);

/* For `weir log prune`: the place of this user's cursor that is furthest behind in that history,
 * with a `seq` of INT64_MAX if there is none. The record `seq` and all after it are still needed.
 * `weir log export --endpoint URL --forget` removes a cursor. */
bool cursors_furthest_behind(const char *state_root, const char *history,
                             struct cursor_place *place, struct arena *arena,
                             struct error *err) MUST_CHECK;
