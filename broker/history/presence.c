#include "broker/history/presence.h"

#include "common/clock.h"
#include "common/file.h"

enum {
    LOOK_MILLISECONDS = 10
};

static const char *path_of(const struct database *database, enum history_file file,
                           struct arena *arena)
{
    static const char *const endings[HISTORY_FILE_COUNT] = {"", "-wal", "-shm"};
    return arena_printf(arena, "%s%s", sqlite3_db_filename(database->handle, "main"),
                        endings[file]);
}

bool presence_note(struct presence *presence, const struct database *database, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    for (enum history_file file = 0; file < HISTORY_FILE_COUNT; file++) {
        const char *path = path_of(database, file, &arena);
        if (stat(path, &presence->files[file]) < 0)
            return fail_errno(err, "cannot find %s", path);
    }
    presence->due = steady_milliseconds() + LOOK_MILLISECONDS;
    return true;
}

bool presence_check(struct presence *presence, struct database *database, struct error *err)
{
    if (!presence->due || steady_milliseconds() < presence->due)
        return true;
    cleanup_arena struct arena arena = {0};
    const char *lost = NULL;
    for (enum history_file file = 0; file < HISTORY_FILE_COUNT; file++) {
        const char *path = path_of(database, file, &arena);
        struct stat now;
        bool exists = stat(path, &now) == 0;
        if (!exists && errno != ENOENT)
            return fail_errno(err, "cannot find %s", path);
        if (exists && same_file(&now, &presence->files[file]))
            continue;
        lost = lost ?: path;
        /* Another process has its own idea of the log, so copying ours would undo its records. */
        database->damaged |= exists && file == HISTORY_SHM;
    }
    if (lost)
        return fail(err,
                    "%s was removed, moved or replaced while the history was in use, so nothing "
                    "more can be recorded. Put it back, or start again",
                    lost);
    presence->due = steady_milliseconds() + LOOK_MILLISECONDS;
    return true;
}
