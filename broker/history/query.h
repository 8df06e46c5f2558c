/* Statements on a history's SQLite file. */
#pragma once

#include <sqlite3.h>

#include "common/arena.h"

struct database;

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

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
