#include "broker/audit/finder.h"

#include <sys/param.h>

#include "broker/audit/pursuit.h"
#include "broker/history/sessions.h"
#include "common/fault.h"

enum {
    ROWS_AT_ONCE = 256,
    BYTES_AT_ONCE = 1 << 20,
};

bool finder_open(struct finder *finder, const char *path, struct error *err)
{
    *finder = (struct finder){0};
    return database_open_read_only(&finder->database, path, err) &&
           sessions_show_killed(&finder->database, err);
}

void finder_close(struct finder *finder)
{
    VEC_EACH (text, &finder->queries)
        free(*text);
    free(finder->queries.items);
    database_close(&finder->database);
    *finder = (struct finder){0};
}

bool finder_last(struct finder *finder, int64_t *seq, struct error *err)
{
    return database_run(&finder->database, "SELECT max(seq) FROM record", seq, err);
}

/* Preparing a query of the view takes longer than reading a page of it. */
static struct query start_query(struct finder *finder, const char *sql)
{
    enum {
        MOST_KEPT = 8
    };
    VEC_EACH (text, &finder->queries)
        if (string_equal(*text, sql))
            return query_start(&finder->database, *text);
    if (finder->queries.count == MOST_KEPT) {
        char **evicted = &finder->queries.items[finder->evictions++ % MOST_KEPT];
        database_forget(&finder->database, *evicted);
        free(*evicted);
        vec_remove(&finder->queries, evicted);
    }
    vec_push(&finder->queries, copy_string(sql));
    return query_start(&finder->database, finder->queries.items[finder->queries.count - 1]);
}

/* Rows are copied, so that their transaction is over by their visits. A statement that only gives
 * back its parameters then shows each to the visitor. */
struct reading {
    struct finder *finder;
    const char *sql;
    struct page page; /* `most` counts down */
    action_visitor *visit;
    void *context;

    VEC(sqlite3_value *) values;
    sqlite3_stmt *echo;
};

static void drop_values(struct reading *reading)
{
    VEC_EACH (value, &reading->values)
        sqlite3_value_free(*value);
    reading->values.count = 0;
}

static void reading_free(struct reading *reading)
{
    drop_values(reading);
    free(reading->values.items);
    sqlite3_finalize(reading->echo);
}

static bool prepare_echo(struct reading *reading, sqlite3_stmt *row, struct error *err)
{
    cleanup_buffer struct buffer sql = {0};
    for (int i = 0; i < sqlite3_column_count(row); i++)
        buffer_printf(&sql, "%s ? AS \"%s\"", i ? "," : "SELECT", sqlite3_column_name(row, i));
    struct database *database = &reading->finder->database;
    return sqlite3_prepare_v2(database->handle, sql.data, -1, &reading->echo, NULL) == SQLITE_OK ||
           database_fail(database, NULL, err);
}

/* Copies the first rows of the range, and takes what it has been through off that. */
static bool copy_rows(struct reading *reading, struct seq_range *range, struct error *err)
{
    cleanup_query struct query query = start_query(reading->finder, reading->sql);
    query_bind_int(&query, range->first);
    query_bind_int(&query, range->last);
    query_bind_int(&query, reading->page.parent);
    for (size_t rows = 0, bytes = 0; rows < ROWS_AT_ONCE && bytes < BYTES_AT_ONCE; rows++) {
        if (!reading->page.most || !query_row(&query)) {
            range->last = range->first - 1;
            break;
        }
        if (!reading->echo && !prepare_echo(reading, query.statement, err))
            return false;
        for (int i = 0; i < sqlite3_column_count(query.statement); i++) {
            sqlite3_value *copy = sqlite3_value_dup(sqlite3_column_value(query.statement, i));
            if (!copy)
                exit_out_of_memory();
            vec_push(&reading->values, copy);
            bytes += sqlite3_value_type(copy) == SQLITE_TEXT ? sqlite3_value_bytes(copy) : 0;
        }
        reading->page.most--;
        if (reading->page.newest_first)
            range->last = query_int(&query, 0) - 1;
        else
            range->first = query_int(&query, 0) + 1;
    }
    return query_done(&query, err);
}

static bool visit_copies(struct reading *reading, struct error *err)
{
    for (size_t next = 0; next < reading->values.count;) {
        cleanup_query struct query row = {&reading->finder->database, reading->echo};
        for (int i = 1; i <= sqlite3_column_count(row.statement) && row.result == SQLITE_OK; i++)
            row.result = sqlite3_bind_value(row.statement, i, reading->values.items[next++]);
        if (!query_done(&row, err) || !reading->visit(row.statement, reading->context, err))
            return false;
    }
    drop_values(reading);
    return true;
}

static bool read_range(struct reading *reading, struct seq_range range, struct error *err)
{
    while (reading->page.most && !range_is_empty(range))
        if (!copy_rows(reading, &range, err) || !visit_copies(reading, err))
            return false;
    return true;
}

bool finder_walk(struct finder *finder, const struct selection *selection, struct page page,
                 action_visitor *visit, void *context, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct pursuit pursuit;
    int64_t last;
    if (!finder_last(finder, &last, err))
        return false;
    page.before = MIN(page.before ?: INT64_MAX, last + 1);
    page.most = page.most ?: INT64_MAX;
    CLEANUP(reading_free)
    struct reading reading = {finder, pursuit_sql(selection, page, &arena), page, visit, context};
    if (!pursuit_start(&pursuit, &finder->database, selection, page, &arena, err))
        return false;
    for (struct seq_range range; reading.page.most;) {
        if (!pursuit_next(&pursuit, &range, err) || !read_range(&reading, range, err))
            return false;
        if (range_is_empty(range))
            break;
    }
    return true;
}

struct relay {
    struct change change;
    change_visitor *visit;
    void *context;
};

static bool relay_row(sqlite3_stmt *row, void *context, struct error *err)
{
    struct relay *relay = context;
    return relay->visit(relay->change, row, relay->context, err);
}

/* Of the records after `from` up to `to`, for a reader who knew those up to `known`. */
static bool list_changes(struct finder *finder, int64_t known, int64_t from, int64_t to,
                         struct change changes[ROWS_AT_ONCE], size_t *count, struct error *err)
{
    cleanup_query struct query query = query_start(
        &finder->database, "SELECT seq, kind, link FROM record WHERE seq > ? AND seq <= ? AND"
                           " (+kind IN (-1, 5, 6) OR (+kind = -2 OR +kind >= 7) AND +link <= ?)"
                           " ORDER BY seq");
    query_bind_int(&query, from);
    query_bind_int(&query, to);
    query_bind_int(&query, known);
    for (*count = 0; *count < ROWS_AT_ONCE && query_row(&query);) {
        int64_t seq = query_int(&query, 0), kind = query_int(&query, 1);
        struct change change = {CHANGE_NEW, seq, seq};
        if (kind == RECORD_RELEASED || kind >= RECORD_RESPONSE)
            change = (struct change){kind == RECORD_RELEASED ? CHANGE_GONE : CHANGE_ENDED,
                                     query_int(&query, 2), seq};
        changes[(*count)++] = change;
    }
    return query_done(&query, err);
}

bool finder_changes(struct finder *finder, const struct selection *selection, int64_t *cursor,
                    int64_t most, change_visitor *visit, void *context, struct error *err)
{
    int64_t last;
    if (!sessions_show_killed(&finder->database, err) || !finder_last(finder, &last, err))
        return false;
    last = most ? MIN(last, *cursor + most) : last;
    cleanup_arena struct arena arena = {0};
    struct relay relay = {{.record = *cursor}, visit, context};
    const struct page all = {.most = INT64_MAX};
    CLEANUP(reading_free)
    struct reading reading = {finder, pursuit_sql(selection, all, &arena), all, relay_row, &relay};
    for (size_t count = ROWS_AT_ONCE; count == ROWS_AT_ONCE;) {
        struct change changes[ROWS_AT_ONCE];
        if (!list_changes(finder, *cursor, relay.change.record, last, changes, &count, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            relay.change = changes[i];
            struct seq_range one = {changes[i].id, changes[i].id};
            if (!(changes[i].kind == CHANGE_GONE ? relay_row(NULL, &relay, err)
                                                 : read_range(&reading, one, err)))
                return false;
        }
    }
    *cursor = MAX(*cursor, last);
    return true;
}
