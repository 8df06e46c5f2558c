/* A history's SQLite file: opening it safely, committing to it, and closing it. */
#pragma once

#include "broker/history/query.h"

enum {
    HISTORY_FORMAT = 1,
    IDENTITY_DIGITS = 32,
};

struct database {
    sqlite3 *handle;
    char *path;
    VEC(struct prepared) prepared;
    int log_pages, most_log_pages; /* in SQLite's log at the last commit; before it is copied */
    bool is_awaited; /* by a verdict, so the commit rather leaves that to a later one */
    bool damaged;    /* so closing it must not write to it */
};

/* Creates the history if the file is missing or empty. A file that is not a whole history of a
 * known format is reported and left untouched. */
bool database_open(struct database *database, const char *path, struct error *err) MUST_CHECK;
/* The error's code is ENODATA if the file has nothing in it yet, and EMEDIUMTYPE if it is another
 * program's. */
bool database_open_read_only(struct database *database, const char *path,
                             struct error *err) MUST_CHECK;
/* An empty history of at most 512 MiB, which lasts until it is closed. The auditors' views take
 * most of the time to make it. */
bool database_open_in_memory(struct database *database, bool with_views,
                             struct error *err) MUST_CHECK;
/* For a process that waits for the disk after most commits. SQLite's log is then soon overwritten
 * in place, which syncs in half the time that a growing file takes. */
void database_keep_log_short(struct database *database);
/* Ends a write transaction, and copies SQLite's log into the file once that is long. */
bool database_commit(struct database *database, struct error *err) MUST_CHECK;
/* Ends any transaction that SQLite has not ended itself. */
void database_roll_back(struct database *database);
/* Of SQLite's log. */
const char *database_log_path(const struct database *database);
/* Copies all of the log and empties it. Returns false at once if a reader or writer is in the way.
 */
bool database_empty_log(struct database *database);
void database_close(struct database *database);
#define cleanup_database CLEANUP(database_close)

/* Reads every page. */
bool database_check(struct database *database, struct error *err) MUST_CHECK;

/* Reports SQLite's latest error, or `damage` if that is not NULL. Returns false. For a
 * damaged file, the error's code is EUCLEAN. */
bool database_fail(struct database *database, const char *damage, struct error *err);
