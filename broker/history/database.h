/* A history's SQLite file: opening it safely, and running statements on it. */
#pragma once

#include <sqlite3.h>

#include "common/arena.h"

enum {
    HISTORY_FORMAT = 1,
    IDENTITY_DIGITS = 32,
};

struct database {
    sqlite3 *handle;
    char *path;
    VEC(struct prepared) prepared;
    int log_pages, most_log_pages; /* in SQLite's log at the last commit; before it is copied */
    bool damaged;                  /* so closing it must not write to it */
};

/* Creates the history if the file is missing or empty. A file that is not a whole history of a
 * known format is reported and left untouched. */
bool database_open(struct database *database, const char *path, struct error *err) MUST_CHECK;
/* The error's code is ENODATA if the file has nothing in it yet, and EMEDIUMTYPE if it is another
 * program's. */
bool database_open_read_only(struct database *database, const char *path,
                             struct error *err) MUST_CHECK;
/* An empty history of at most 512 MiB, which lasts until it is closed. */
bool database_open_in_memory(struct database *database, struct error *err) MUST_CHECK;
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

/* One run of a statement. A failure at any step is kept for query_done, so callers check once. */
struct query {
    struct database *database;
    sqlite3_stmt *statement;
    int bound;
    int result;
};

/* `sql` must be a constant: its address is the key to the prepared statement. */
struct query query_start(struct database *database, const char *sql);
/* Drops that statement, which is not running, so that its text can be freed. */
void database_forget(struct database *database, const char *sql);
/* Each binds the next parameter. The bytes must outlast the query. */
void query_bind_int(struct query *query, int64_t number);
void query_bind_text(struct query *query, struct span text);
void query_bind_blob(struct query *query, struct span bytes);
/* Whether there is another row. */
bool query_row(struct query *query);
int64_t query_int(const struct query *query, int column);
struct span query_bytes(const struct query *query, int column);
/* Runs the statement if no row was asked for, and tells whether all went well. */
bool query_done(struct query *query, struct error *err) MUST_CHECK;
/* The same, and sets the first value of its first row, or 0. */
bool query_number(struct query *query, int64_t *number, struct error *err) MUST_CHECK;
/* The same, and adds that of every row. */
typedef VEC(int64_t) record_ids;
bool query_ids(struct query *query, record_ids *ids, struct error *err) MUST_CHECK;
void query_reset(struct query *query);
#define cleanup_query CLEANUP(query_reset)

/* For a statement with no parameters. `result`, unless NULL, gets its first value, or 0. */
bool database_run(struct database *database, const char *sql, int64_t *result,
                  struct error *err) MUST_CHECK;
/* For any number of statements, which are not kept prepared. */
bool database_run_script(struct database *database, const char *sql, struct error *err) MUST_CHECK;
