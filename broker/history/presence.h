/* Whether a history's files still have their names. SQLite goes on writing to one that was removed
 * or renamed, where no other process would find the records. */
#pragma once

#include <sys/stat.h>

#include "broker/history/database.h"

enum history_file {
    HISTORY_MAIN,
    HISTORY_WAL,
    HISTORY_SHM,
    HISTORY_FILE_COUNT,
};

struct presence {
    struct stat files[HISTORY_FILE_COUNT];
    int64_t due; /* steady milliseconds, or 0 for a history that has no files */
};

bool presence_note(struct presence *presence, const struct database *database,
                   struct error *err) MUST_CHECK;
/* Looks at most once in 10 ms, unless the last look failed. */
bool presence_check(struct presence *presence, struct database *database,
                    struct error *err) MUST_CHECK;
