/* `limits.log`: how much a session may add to its history. Only new actions are turned away, so
 * outcomes, hits and the session's end are always recorded. */
#pragma once

#include "broker/history/history.h"

/* All zeroes has no limit. Set the first three members. */
struct log_room {
    int64_t most;
    /* `is_full` means that nothing more will be admitted. It may write to the history. */
    void (*on_hit)(void *context, bool is_full, const char *what);
    void *context;

    const char *full;     /* why, or NULL */
    int64_t large_debt;   /* bytes of large actions, less what time has paid off */
    int64_t large_paid;   /* when, in steady milliseconds */
    int64_t looked_at;    /* the history's `appended`, at the latest look at its files */
    int64_t held_in_wal;  /* this session's share of a write-ahead log that cannot be emptied */
    int64_t disk_reserve; /* or 0 before the first look */
};

/* Whether there is room for `bytes` more. For what is recorded without being admitted, such as a
 * read, this still ends the session. Call all three without the lock. */
bool log_room_check(struct log_room *room, struct history *history, size_t bytes);
/* Fails if the share for large actions has no room for this one. It uses none of it. */
bool log_room_takes_size(struct log_room *room, size_t bytes, struct error *err) MUST_CHECK;
/* Whether an action whose input takes `bytes` may be recorded. */
bool log_room_admit(struct log_room *room, struct history *history, size_t bytes,
                    struct error *err) MUST_CHECK;
