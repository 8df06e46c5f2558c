/* The commands that start a git push (gitprotocol-pack). Pure. */
#pragma once

#include "common/arena.h"

enum {
    MAX_PUSHED_REFS = 100000,
    MAX_PUSHED_NAME_BYTES = 8 << 20, /* in all, so that they fit in one message to the broker */
};

enum push_reading {
    PUSH_READ,
    PUSH_UNFINISHED,
    PUSH_UNREADABLE, /* too large, or not as git writes it, so servers may differ on it */
};

/* Sets `refs`, for PUSH_READ only, to those that `body` would create, update or delete. */
enum push_reading push_read_refs(struct span body, struct string_list *refs, struct arena *arena);
