#include "broker/audit/pursuit.h"

#include <sys/param.h>

#include "broker/history/encoding.h"
#include "common/fault.h"
#include "common/order.h"

static void add_list(sqlite3_str *sql, const char *before, struct string_list list,
                     const char *after)
{
    for (size_t i = 0; i < list.count; i++)
        sqlite3_str_appendf(sql, "%s%Q", i ? ", " : before, list.items[i]);
    if (list.count)
        sqlite3_str_appendall(sql, after);
}

/* The summary with a URL's query; the field of which it may have only the start; and a call's
 * arguments, which are searched as they are spelt. */
static void add_text(sqlite3_str *sql, const char *text)
{
    cleanup_buffer struct buffer spelt = {0};
    encode_string(&spelt, span_of(text));
    buffer_resize(&spelt, spelt.size - 1);
    sqlite3_str_appendf(
        sql,
        " AND (SELECT instr(lower(summary || coalesce('?' ||"
        " nullif(json_extract(body, '$.query'), ''), '')), lower(%Q))"
        " OR instr(lower(coalesce(json_extract(body, '$.command'), json_extract(body, '$.path'),"
        " nullif(json_extract(body, '$.shell'), ''), json_extract(body, '$.file'))), lower(%Q))"
        " OR name != 'shell:exec' AND instr(lower(json_extract(body, '$.args')), lower(%Q))"
        " FROM record WHERE seq = id)",
        text, text, spelt.data + 1);
}

/* A `+` keeps SQLite from going by anything but the ids. */
const char *pursuit_sql(const struct selection *selection, struct page page, struct arena *arena)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "SELECT * FROM actions WHERE id BETWEEN ?1 AND ?2 AND ?3 = %s",
                        page.parent ? "parent" : "0");
    add_list(sql, " AND +session IN (", selection->sessions, ")");
    add_list(sql, " AND agent IN (", selection->agents, ")");
    add_list(sql, " AND +action IN (", selection->actions, ")");
    add_list(sql, " AND (coalesce(verdict, 'held') IN (", selection->verdicts, ")");
    add_list(sql, " OR would_deny AND 'would-deny' IN (", selection->verdicts, "))");
    add_list(sql, " AND EXISTS (SELECT 1 FROM json_each(rules) WHERE value IN (", selection->rules,
             "))");
    if (selection->text)
        add_text(sql, selection->text);
    if (selection->since || selection->until)
        sqlite3_str_appendf(sql,
                            " AND (SELECT time BETWEEN %lld AND %lld FROM record WHERE seq = id)",
                            (long long)(selection->since ?: -INT64_MAX),
                            (long long)(selection->until ? selection->until - 1 : INT64_MAX));
    sqlite3_str_appendf(sql, " ORDER BY id %s", page.newest_first ? "DESC" : "");
    char *text = sqlite3_str_finish(sql);
    if (!text)
        exit_out_of_memory();
    const char *copy = arena_string(arena, text);
    sqlite3_free(text);
    return copy;
}

static unsigned verdicts_of(struct string_list names)
{
    unsigned wanted = 0;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        /* What a killed session was holding is shown as refused. */
        wanted |= string_equal(name, "allow")        ? WANT_ALLOWED | WANT_OVERLOOKED
                  : string_equal(name, "deny")       ? WANT_DENIED | WANT_HELD
                  : string_equal(name, "would-deny") ? WANT_OVERLOOKED
                                                     : WANT_HELD;
    }
    return wanted;
}

/* A session's records, from its start to its end. `first` is 0 if there is no such session. */
static bool find_life(struct database *database, const char *id, struct seq_range *life,
                      struct error *err)
{
    cleanup_query struct query query = query_start(
        database, "SELECT (SELECT min(seq) FROM record WHERE kind <= 4 AND kind = 3 AND name = ?1),"
                  " (SELECT max(seq) FROM record WHERE kind <= 4 AND kind = 4 AND name = ?1)");
    query_bind_text(&query, span_of(id));
    if (query_row(&query))
        *life = (struct seq_range){query_int(&query, 0), query_int(&query, 1) ?: INT64_MAX};
    return query_done(&query, err);
}

/* A child comes after its parent, in the same session. */
static bool confine_to_children(struct database *database, int64_t parent, struct seq_range *range,
                                struct error *err)
{
    cleanup_query struct query query = query_start(
        database, "SELECT max(seq) FROM record WHERE kind <= 4 AND kind = 4 AND name = (SELECT name"
                  " FROM record WHERE seq = (SELECT session FROM record WHERE seq = ?))");
    query_bind_int(&query, parent);
    int64_t end = query_row(&query) ? query_int(&query, 0) : 0;
    *range = (struct seq_range){MAX(range->first, parent), MIN(range->last, end ?: INT64_MAX)};
    return query_done(&query, err);
}

/* Replaces the pursuit's one range with what the sessions have of it. */
static bool confine_to_sessions(struct pursuit *pursuit, struct string_list ids, struct wish *wish,
                                struct arena *arena, struct error *err)
{
    struct seq_range whole = pursuit->ranges[0];
    struct seq_range *lives = pursuit->ranges = arena_new(arena, struct seq_range, ids.count);
    int64_t *starts = arena_new(arena, int64_t, ids.count);
    for (size_t i = 0; i < ids.count; i++)
        if (!find_life(pursuit->search.database, ids.items[i], &lives[i], err))
            return false;
    qsort(lives, ids.count, sizeof *lives, order_ids_at);
    size_t count = 0;
    for (size_t i = 0; i < ids.count; i++) {
        struct seq_range life = range_within(lives[i], whole);
        if (!lives[i].first || range_is_empty(life))
            continue;
        starts[wish->session_count++] = lives[i].first;
        if (count && life.first <= lives[count - 1].last)
            lives[count - 1].last = MAX(lives[count - 1].last, life.last);
        else
            lives[count++] = life;
    }
    wish->sessions = starts;
    pursuit->range_count = count;
    return true;
}

bool pursuit_start(struct pursuit *pursuit, struct database *database,
                   const struct selection *selection, struct page page, struct arena *arena,
                   struct error *err)
{
    struct seq_range whole = {MIN(MAX(page.after, 0), INT64_MAX - 1) + 1, MAX(page.before, 1) - 1};
    *pursuit = (struct pursuit){{database, &pursuit->probe, 1, {1, 0}, page.newest_first},
                                .ranges = arena_copy(arena, &whole, 1, sizeof whole),
                                .range_count = 1};
    struct wish wish = {selection->actions,        verdicts_of(selection->verdicts),
                        selection->agents,         selection->rules,
                        .parent = page.parent,     .text = selection->text,
                        .since = selection->since, .until = selection->until};
    if ((page.parent && !confine_to_children(database, page.parent, pursuit->ranges, err)) ||
        (selection->sessions.count &&
         !confine_to_sessions(pursuit, selection->sessions, &wish, arena, err)))
        return false;
    pursuit->probe = probe_for(&wish, arena);
    if (page.parent)
        pursuit->search.regardless = range_near(page.parent);
    else if (!wish.actions.count && !wish.verdicts && !wish.agents.count && !wish.rules.count &&
             !wish.session_count && !wish.text && !wish.since && !wish.until)
        pursuit->search.regardless = whole;
    return true;
}

bool pursuit_next(struct pursuit *pursuit, struct seq_range *found, struct error *err)
{
    while (index_next(&pursuit->search, found, err)) {
        if (!range_is_empty(*found) || !pursuit->range_count)
            return true;
        pursuit->range_count--;
        pursuit->search.left =
            pursuit->search.backwards ? pursuit->ranges[pursuit->range_count] : *pursuit->ranges++;
    }
    return false;
}
