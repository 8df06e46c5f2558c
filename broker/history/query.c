#include "broker/history/database.h"

struct query query_start(struct database *database, const char *sql)
{
    struct query query = {.database = database};
    VEC_EACH (known, &database->prepared) {
        if (known->sql == sql) {
            query.statement = known->statement;
            return query;
        }
    }
    query.result = sqlite3_prepare_v2(database->handle, sql, -1, &query.statement, NULL);
    if (query.result == SQLITE_OK)
        vec_push(&database->prepared, (struct prepared){sql, query.statement});
    return query;
}

void database_forget(struct database *database, const char *sql)
{
    VEC_EACH (known, &database->prepared) {
        if (known->sql == sql) {
            sqlite3_finalize(known->statement);
            vec_remove(&database->prepared, known);
            return;
        }
    }
}

void query_bind_int(struct query *query, int64_t number)
{
    if (query->result == SQLITE_OK)
        query->result = sqlite3_bind_int64(query->statement, ++query->bound, number);
}

void query_bind_text(struct query *query, struct span text)
{
    if (query->result == SQLITE_OK)
        query->result =
            sqlite3_bind_text64(query->statement, ++query->bound, text.data ? text.data : "",
                                text.size, SQLITE_STATIC, SQLITE_UTF8);
}

void query_bind_blob(struct query *query, struct span bytes)
{
    if (query->result == SQLITE_OK)
        query->result = sqlite3_bind_blob64(query->statement, ++query->bound, bytes.data,
                                            bytes.size, SQLITE_STATIC);
}

bool query_row(struct query *query)
{
    if (query->result == SQLITE_OK || query->result == SQLITE_ROW)
        query->result = sqlite3_step(query->statement);
    return query->result == SQLITE_ROW;
}

int64_t query_int(const struct query *query, int column)
{
    return sqlite3_column_int64(query->statement, column);
}

struct span query_bytes(const struct query *query, int column)
{
    const char *bytes = sqlite3_column_blob(query->statement, column);
    return (struct span){bytes ? bytes : "", sqlite3_column_bytes(query->statement, column)};
}

bool query_done(struct query *query, struct error *err)
{
    if (query->result == SQLITE_OK)
        query_row(query);
    return query->result == SQLITE_ROW || query->result == SQLITE_DONE ||
           database_fail(query->database, NULL, err);
}

bool query_number(struct query *query, int64_t *number, struct error *err)
{
    *number = query_row(query) ? query_int(query, 0) : 0;
    return query_done(query, err);
}

bool query_ids(struct query *query, record_ids *ids, struct error *err)
{
    while (query_row(query))
        vec_push(ids, query_int(query, 0));
    return query_done(query, err);
}

void query_reset(struct query *query)
{
    sqlite3_reset(query->statement);
}

bool database_run(struct database *database, const char *sql, int64_t *result, struct error *err)
{
    cleanup_query struct query query = query_start(database, sql);
    return query_number(&query, result ?: &(int64_t){0}, err);
}

bool database_run_script(struct database *database, const char *sql, struct error *err)
{
    return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) == SQLITE_OK ||
           database_fail(database, NULL, err);
}
