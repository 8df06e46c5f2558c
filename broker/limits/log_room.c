#include "broker/limits/log_room.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "common/clock.h"
#include "common/messages/ceilings.h"

enum {
    LOOK_BYTES = 128 << 10,
    USUAL_WAL_BYTES = 8 << 20,
    PAGE_BYTES = 4096,
    MOST_RESERVE_BYTES = 256 << 20,
    /* A storm of large actions would use up the limit in a minute, and end the session. They get a
     * share of it, which is renewed over an hour. */
    LARGE_BYTES = 64 << 10,
    LARGE_SHARES = 16,
    LEAST_LARGE_SHARE = 4 << 20,
    RENEWAL_MILLISECONDS = 60 * 60 * 1000,
};

/* While a reader keeps an old snapshot, every commit adds whole pages to the write-ahead log. */
static void look_at_files(struct log_room *room, struct history *history, size_t bytes)
{
    room->looked_at = history->appended;
    struct stat wal;
    struct statfs system;
    int pages = 0, unused;
    if (fstat(history->wal, &wal) < 0 || fstatfs(history->wal, &system) < 0)
        return;
    sqlite3_db_status(history->database.handle, SQLITE_DBSTATUS_CACHE_WRITE, &pages, &unused, true);
    room->held_in_wal =
        MIN(room->held_in_wal + (int64_t)pages * PAGE_BYTES, MAX(wal.st_size - USUAL_WAL_BYTES, 0));

    int64_t total = (int64_t)(system.f_blocks * system.f_frsize);
    int64_t free = (int64_t)(system.f_bavail * system.f_frsize);
    if (!room->disk_reserve)
        room->disk_reserve = MIN(disk_reserve(total, free), MOST_RESERVE_BYTES);
    /* What is in the write-ahead log has yet to be copied to the file. */
    if (total && free - wal.st_size - 2 * (int64_t)bytes < room->disk_reserve)
        room->full = "the disk of the session's history is nearly full";
}

bool log_room_takes_size(struct log_room *room, size_t bytes, struct error *err)
{
    if (!room->most || room->full || bytes <= LARGE_BYTES)
        return true;
    int64_t now = steady_milliseconds();
    int64_t share = MAX(room->most / LARGE_SHARES, MIN(room->most / 4, LEAST_LARGE_SHARE));
    double renewed = (double)share * (double)(now - room->large_paid) / RENEWAL_MILLISECONDS;
    room->large_debt = renewed < (double)room->large_debt ? room->large_debt - (int64_t)renewed : 0;
    room->large_paid = now;
    if (room->large_debt < share && (int64_t)bytes < room->most / 2)
        return true;
    room->on_hit(room->context, false, "an action of more than 64K was refused");
    cleanup_buffer struct buffer amount = {0};
    ceiling_add_amount(&amount, CEILING_LOG, share);
    return fail(err,
                "limits.log allows %s an hour for actions whose record takes more than 64K; pass "
                "long arguments in a file, or try again later",
                amount.data);
}

bool log_room_check(struct log_room *room, struct history *history, size_t bytes)
{
    if (!room->most || room->full)
        return !room->full;
    int64_t appended = history->appended + (int64_t)bytes;
    if (appended - room->looked_at > LOOK_BYTES)
        look_at_files(room, history, bytes);
    if (appended + room->held_in_wal > room->most)
        room->full = "the session has added that much to its history";
    if (room->full)
        room->on_hit(room->context, true, room->full);
    return !room->full;
}

bool log_room_admit(struct log_room *room, struct history *history, size_t bytes, struct error *err)
{
    if (!log_room_takes_size(room, bytes, err))
        return false;
    room->large_debt += bytes > LARGE_BYTES ? (int64_t)bytes : 0;
    return log_room_check(room, history, bytes) || fail(err, "limits.log was hit: %s", room->full);
}
