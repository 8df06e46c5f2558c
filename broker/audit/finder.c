#include "broker/audit/finder.h"

#include <sys/param.h>

#include "broker/history/sessions.h"

bool finder_open(struct finder *finder, const char *path, struct error *err)
{
    *finder = (struct finder){0};
    return database_open_read_only(&finder->database, path, err) &&
           sessions_show_killed(&finder->database, err);
}

void finder_close(struct finder *finder)
{
    database_close(&finder->database);
}

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

static void add_list(sqlite3_str *sql, const char *before, struct string_list list,
                     const char *after)
{
    for (size_t i = 0; i < list.count; i++)
        sqlite3_str_appendf(sql, "%s%Q", i ? ", " : before, list.items[i]);
    if (list.count)
        sqlite3_str_appendall(sql, after);
}

static void add_conditions(sqlite3_str *sql, const struct selection *selection)
{
    add_list(sql, " AND session IN (", selection->sessions, ")");
    add_list(sql, " AND agent IN (", selection->agents, ")");
    add_list(sql, " AND action IN (", selection->actions, ")");
    add_list(sql,
             " AND EXISTS (SELECT 1 FROM (SELECT coalesce(verdict, 'held') AS said UNION ALL"
             " SELECT 'would-deny' WHERE would_deny) WHERE said IN (",
             selection->verdicts, "))");
    add_list(sql, " AND EXISTS (SELECT 1 FROM json_each(rules) WHERE value IN (", selection->rules,
             "))");
    if (selection->text)
        sqlite3_str_appendf(sql, " AND instr(lower(summary), lower(%Q))", selection->text);
    if (selection->since)
        sqlite3_str_appendf(sql, " AND (SELECT time FROM record WHERE seq = id) >= %lld",
                            (long long)selection->since);
    if (selection->until)
        sqlite3_str_appendf(sql, " AND (SELECT time FROM record WHERE seq = id) < %lld",
                            (long long)selection->until);
}

bool finder_walk(struct finder *finder, const struct selection *selection, struct page page,
                 action_visitor *visit, void *context, struct error *err)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendall(text, "SELECT * FROM actions WHERE id > ? AND id < ?");
    add_conditions(text, selection);
    if (page.parent)
        sqlite3_str_appendf(text, " AND parent = %lld", (long long)page.parent);
    sqlite3_str_appendf(text, " ORDER BY id %s LIMIT ?", page.newest_first ? "DESC" : "");
    char *sql = sqlite3_str_finish(text);
    CLEANUP(finalize) sqlite3_stmt *rows = NULL;
    struct query query = {.database = &finder->database};
    query.result = sqlite3_prepare_v2(finder->database.handle, sql, -1, &rows, NULL);
    query.statement = rows;
    sqlite3_free(sql);
    query_bind_int(&query, page.after);
    query_bind_int(&query, page.before ? page.before : INT64_MAX);
    query_bind_int(&query, page.most ? page.most : -1);
    while (query_row(&query)) {
        if (!visit(rows, context, err))
            return false;
    }
    return query_done(&query, err);
}

bool finder_last(struct finder *finder, int64_t *seq, struct error *err)
{
    return database_run(&finder->database, "SELECT max(seq) FROM record", seq, err);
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

bool finder_changes(struct finder *finder, const struct selection *selection, int64_t *cursor,
                    int64_t most, change_visitor *visit, void *context, struct error *err)
{
    int64_t last;
    if (!sessions_show_killed(&finder->database, err) || !finder_last(finder, &last, err))
        return false;
    cleanup_query struct query query = query_start(
        &finder->database, "SELECT seq, kind, link FROM record WHERE seq > ?1 AND seq <= ?2 AND"
                           " (+kind IN (-1, 5, 6) OR (+kind = -2 OR +kind >= 7) AND link <= ?1)");
    last = most ? MIN(last, *cursor + most) : last;
    query_bind_int(&query, *cursor);
    query_bind_int(&query, last);
    while (query_row(&query)) {
        int64_t seq = query_int(&query, 0), kind = query_int(&query, 1);
        struct relay relay = {{CHANGE_NEW, seq, seq}, visit, context};
        if (kind == RECORD_RELEASED || kind >= RECORD_RESPONSE)
            relay.change = (struct change){kind == RECORD_RELEASED ? CHANGE_GONE : CHANGE_ENDED,
                                           query_int(&query, 2), seq};
        struct page one = {relay.change.id - 1, relay.change.id + 1};
        if (!(kind == RECORD_RELEASED
                  ? relay_row(NULL, &relay, err)
                  : finder_walk(finder, selection, one, relay_row, &relay, err)))
            return false;
    }
    if (!query_done(&query, err))
        return false;
    *cursor = MAX(*cursor, last);
    return true;
}
