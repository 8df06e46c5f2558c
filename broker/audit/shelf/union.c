#include "broker/audit/shelf/union.h"

#include <sys/param.h>

#include "common/buffer.h"
#include "common/text/digest.h"

enum {
    HISTORY_COLUMN = 0, /* the view's own follow it */
    LAST_COLUMN_BIT = 63,
};

struct view {
    sqlite3_vtab base;
    struct shelf_union *all;
    const char *name;
    sqlite3_stmt *columns; /* never run */
};

struct scan {
    sqlite3_vtab_cursor base;
    const char *sql;
    VEC(sqlite3_value *) values; /* its parameters */
    char *only;                  /* the one history that the query asks for, or NULL */
    size_t next;                 /* history */
    struct shelved *loan;        /* or NULL at the end */
    struct query query;
};

static int view_close(sqlite3_vtab *table)
{
    sqlite3_finalize(((struct view *)table)->columns);
    free(table);
    return SQLITE_OK;
}

static int view_connect(sqlite3 *handle, void *context, int count, const char *const *words,
                        sqlite3_vtab **table, char **message)
{
    (void)count, (void)message;
    struct shelf_union *all = context;
    struct view *view = allocate(sizeof *view);
    *view = (struct view){.all = all, .name = arena_string(&all->arena, words[0])};
    int result = sqlite3_prepare_v2(all->first->finder.database.handle,
                                    arena_printf(&all->arena, "SELECT * FROM %s", view->name), -1,
                                    &view->columns, NULL);
    cleanup_buffer struct buffer schema = {0};
    buffer_add_string(&schema, "CREATE TABLE x (history TEXT");
    for (int i = 0; i < sqlite3_column_count(view->columns); i++)
        buffer_printf(&schema, ", \"%s\" %s", sqlite3_column_name(view->columns, i),
                      sqlite3_column_decltype(view->columns, i) ?: "");
    buffer_add_char(&schema, ')');
    if (result == SQLITE_OK && (result = sqlite3_declare_vtab(handle, schema.data)) == SQLITE_OK)
        *table = &view->base;
    else
        view_close(&view->base);
    return result;
}

/* The comparison that a history can make itself, with its indexes; or NULL. */
static const char *sign_of(sqlite3_index_info *plan, int index)
{
    static const char *const signs[] = {
        [SQLITE_INDEX_CONSTRAINT_EQ] = "=",  [SQLITE_INDEX_CONSTRAINT_GT] = ">",
        [SQLITE_INDEX_CONSTRAINT_LE] = "<=", [SQLITE_INDEX_CONSTRAINT_LT] = "<",
        [SQLITE_INDEX_CONSTRAINT_GE] = ">=",
    };
    const struct sqlite3_index_constraint *constraint = &plan->aConstraint[index];
    return constraint->usable && constraint->iColumn >= 0 && constraint->op < COUNT_OF(signs) &&
                   strcasecmp(sqlite3_vtab_collation(plan, index), "BINARY") == 0
               ? signs[constraint->op]
               : NULL;
}

/* A plan's string is the query to put to each history, and its number tells whether a further
 * argument names the only one. SQLite checks every constraint again. */
static int view_plan(sqlite3_vtab *table, sqlite3_index_info *plan)
{
    const struct view *view = (struct view *)table;
    cleanup_buffer struct buffer sql = {0};
    buffer_add_string(&sql, "SELECT NULL");
    for (int i = 0; i < sqlite3_column_count(view->columns); i++)
        buffer_printf(&sql,
                      plan->colUsed >> MIN(i + 1, LAST_COLUMN_BIT) & 1 ? ", \"%s\"" : ", NULL",
                      sqlite3_column_name(view->columns, i));
    buffer_printf(&sql, " FROM %s WHERE 1", view->name);

    int arguments = 0, naming = -1;
    double rows = 1e7;
    for (int i = 0; i < plan->nConstraint; i++) {
        const char *sign = sign_of(plan, i);
        int column = plan->aConstraint[i].iColumn;
        if (sign && column != HISTORY_COLUMN) {
            const char *name = sqlite3_column_name(view->columns, column - 1);
            buffer_printf(&sql, " AND \"%s\" %s ?", name, sign);
            plan->aConstraintUsage[i].argvIndex = ++arguments;
            rows /= *sign == '=' && string_equal(name, "id") ? 1e5 : 2;
        } else if (sign && *sign == '=') {
            naming = i;
        }
    }
    if ((plan->idxNum = naming >= 0)) {
        plan->aConstraintUsage[naming].argvIndex = arguments + 1;
        rows /= 10;
    }
    /* Its address is the key to a prepared statement, which no two scans may share at a time. */
    plan->idxStr = arena_string(&view->all->arena, sql.data);
    plan->estimatedCost = plan->estimatedRows = 1 + rows;
    return SQLITE_OK;
}

static int scan_open(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    (void)table;
    *cursor = allocate(sizeof(struct scan));
    return SQLITE_OK;
}

static void leave_history(struct scan *scan)
{
    if (scan->loan)
        query_reset(&scan->query);
    shelf_return(&scan->loan);
}

static void scan_clear(struct scan *scan)
{
    leave_history(scan);
    VEC_EACH (value, &scan->values)
        sqlite3_value_free(*value);
    free(scan->values.items);
    free(scan->only);
    *scan = (struct scan){scan->base};
}

static int scan_close(sqlite3_vtab_cursor *cursor)
{
    scan_clear((struct scan *)cursor);
    free(cursor);
    return SQLITE_OK;
}

static int scan_next(sqlite3_vtab_cursor *cursor)
{
    struct scan *scan = (struct scan *)cursor;
    struct shelf_union *all = ((struct view *)cursor->pVtab)->all;
    __auto_type histories = &all->shelf->histories;
    while (!scan->loan || !query_row(&scan->query)) {
        if (scan->loan && !query_done(&scan->query, &all->fault))
            return SQLITE_ERROR;
        leave_history(scan);
        while (scan->only && scan->next < histories->count &&
               !string_equal(histories->items[scan->next]->path, scan->only))
            scan->next++;
        if (scan->next == histories->count)
            break;
        if (!shelf_borrow(all->shelf, scan->next++, &scan->loan, &all->fault))
            return SQLITE_ERROR;
        struct query *query = &scan->query;
        *query = query_start(&scan->loan->finder.database, scan->sql);
        for (size_t i = 0; i < scan->values.count && query->result == SQLITE_OK; i++)
            query->result = sqlite3_bind_value(query->statement, i + 1, scan->values.items[i]);
    }
    return SQLITE_OK;
}

static int scan_start(sqlite3_vtab_cursor *cursor, int names_history, const char *sql, int count,
                      sqlite3_value **arguments)
{
    struct scan *scan = (struct scan *)cursor;
    scan_clear(scan);
    scan->sql = sql;
    if (names_history)
        scan->only = copy_string((const char *)sqlite3_value_text(arguments[--count]) ?: "");
    for (int i = 0; i < count; i++) {
        vec_push(&scan->values, sqlite3_value_dup(arguments[i]));
        if (!scan->values.items[i])
            return SQLITE_NOMEM;
    }
    return scan_next(cursor);
}

static int scan_has_ended(sqlite3_vtab_cursor *cursor)
{
    return !((struct scan *)cursor)->loan;
}

static int scan_column(sqlite3_vtab_cursor *cursor, sqlite3_context *result, int column)
{
    const struct scan *scan = (struct scan *)cursor;
    if (column == HISTORY_COLUMN)
        sqlite3_result_text(result, scan->loan->path, -1, SQLITE_STATIC);
    else
        sqlite3_result_value(result, sqlite3_column_value(scan->query.statement, column));
    return SQLITE_OK;
}

/* SQLite asks only to tell whether another scan has had the row, for an OR or a RIGHT JOIN. Views
 * have no key, but rows that are alike in all that the query reads also fare alike. */
static int scan_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *rowid)
{
    const struct scan *scan = (struct scan *)cursor;
    cleanup_buffer struct buffer row = {0};
    buffer_put_int(&row, ((struct view *)cursor->pVtab)->all->salt);
    buffer_put_int(&row, scan->next);
    for (int i = 0; i < sqlite3_column_count(scan->query.statement); i++) {
        int type = sqlite3_column_type(scan->query.statement, i);
        buffer_add_char(&row, type);
        if (type == SQLITE_INTEGER)
            buffer_put_int(&row, query_int(&scan->query, i));
        else if (type == SQLITE_FLOAT)
            buffer_printf(&row, "%a;", sqlite3_column_double(scan->query.statement, i));
        else
            buffer_put_bytes(&row, query_bytes(&scan->query, i));
    }
    unsigned char hash[DIGEST_BYTES];
    digest(buffer_span(&row), hash);
    memcpy(rowid, hash, sizeof *rowid);
    return SQLITE_OK;
}

static const sqlite3_module module = {
    .xConnect = view_connect,
    .xBestIndex = view_plan,
    .xDisconnect = view_close,
    .xOpen = scan_open,
    .xClose = scan_close,
    .xFilter = scan_start,
    .xNext = scan_next,
    .xEof = scan_has_ended,
    .xColumn = scan_column,
    .xRowid = scan_rowid,
};

/* They are this program's copies, so their names need no quoting. */
static bool list_views(struct shelf_union *all, struct error *err)
{
    cleanup_query struct query query =
        query_start(&all->first->finder.database, "SELECT name FROM sqlite_temp_master WHERE type ="
                                                  " 'view' AND name NOT GLOB '_*' ORDER BY name");
    while (query_row(&query))
        vec_push(&all->views, arena_span(&all->arena, query_bytes(&query, 0)));
    return query_done(&query, err);
}

bool union_open(struct shelf_union *all, struct shelf *shelf, struct error *err)
{
    all->shelf = shelf;
    if (!shelf_borrow(shelf, 0, &all->first, err) || !list_views(all, err))
        return false;
    all->database = shelf->is_several ? &all->own : &all->first->finder.database;
    if (!shelf->is_several)
        return true;
    sqlite3_randomness(sizeof all->salt, &all->salt);
    all->own.path = copy_string("files");
    int result = sqlite3_open_v2(":memory:", &all->own.handle, SQLITE_OPEN_READONLY, NULL);
    for (size_t i = 0; i < all->views.count && result == SQLITE_OK; i++)
        result = sqlite3_create_module(all->own.handle, all->views.items[i], &module, all);
    return result == SQLITE_OK || database_fail(&all->own, NULL, err);
}

void union_close(struct shelf_union *all)
{
    database_close(&all->own);
    shelf_return(&all->first);
    free(all->views.items);
    arena_free(&all->arena);
}

bool union_fail(const struct shelf_union *all, struct error *err)
{
    if (*all->fault.message)
        *err = all->fault;
    return false;
}
