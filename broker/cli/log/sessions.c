/* `weir log sessions`: lists the recorded sessions. */
#include "broker/audit/shelf/union.h"
#include "broker/cli/log/log.h"
#include "broker/cli/log/table.h"
#include "broker/history/encoding.h"

/* ?1 is a JSON array of agents, and ?2 and ?3 are the period. */
#define WANTED                                                                                     \
    " (?1 = '[]' OR agent IN (SELECT value FROM json_each(?1)))"                                   \
    " AND (NOT ?2 OR ending = 'running'"                                                           \
    " OR coalesce(ended, s.time) > strftime('%Y-%m-%dT%H:%M:%fZ', (?2 - 500) / 1e6, 'unixepoch'))" \
    " AND (NOT ?3 OR s.time <= strftime('%Y-%m-%dT%H:%M:%fZ', (?3 - 500) / 1e6, 'unixepoch'))"

/* The latest ?4. One history's index has their order, so that only those are read. */
static const char of_several[] =
    " FROM (SELECT * FROM sessions s WHERE" WANTED " ORDER BY time DESC LIMIT ?4) s ORDER BY time";
static const char of_one[] =
    " FROM (SELECT seq, r.name AS start FROM record r CROSS JOIN sessions s"
    " ON s.id = r.name WHERE seq IN (SELECT seq FROM record INDEXED BY record_marker"
    " WHERE kind <= 4 AND kind = 3) AND" WANTED " ORDER BY seq DESC LIMIT ?4)"
    " CROSS JOIN sessions s ON s.id = start ORDER BY seq";

static void add_columns(struct buffer *sql, bool names_history)
{
    buffer_add_string(
        sql,
        isatty(STDOUT_FILENO)
            ? "substr(id, 1, 8) AS ID, strftime('%Y-%m-%d %H:%M', time, 'localtime') AS STARTED"
            : "id AS ID, substr(time, 1, 19) || 'Z' AS STARTED");
    buffer_printf(sql,
                  ", agent AS AGENT, substr(policy, 1, 8) AS POLICY,"
                  " CASE ending WHEN 'exited' THEN 'exit ' || status"
                  " WHEN 'signalled' THEN 'signal ' || (status - 128)"
                  " WHEN 'limit' THEN ended_by || ' limit' ELSE ending END AS ENDING, %s"
                  " rtrim(coalesce('(' || name || ') ', '') ||"
                  " coalesce('MCP server ' || server, substr(command, 1, 500), ''))"
                  " AS \"(NAME) COMMAND\"",
                  names_history ? "history AS HISTORY," : "");
}

static bool sessions(char **argv, struct arena *arena, struct error *err)
{
    struct log_source source = {0};
    struct log_filters filters = {0};
    struct log_length length = {0};
    struct table_style style = {.has_header = true, .is_aligned = true, .is_cut = true};
    const struct cli_option table[] = {
        {"agent", "NAME", "Only this agent's", .list = &filters.agents},
        {"since", "TIME", "Only those that had not ended by then", &filters.since},
        {"until", "TIME", "Only those that had started by then", &filters.until},
        {"last", "N", "Only the latest N (default on a terminal: 50)", &length.last},
        {"all", NULL, "Every session, also on a terminal", .flag = &length.all},
        {"json", NULL, "Print one JSON object for each session", .flag = &style.as_json},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir log sessions [options]",
        "Lists the recorded sessions, oldest first, with the policy that each started under.",
        cli_join_options(log_sources_options(&source, arena), table, arena)};
    struct string_list none;
    struct selection selection;
    int64_t count, printed;
    cleanup_shelf struct shelf shelf = {0};
    cleanup_union struct shelf_union all = {0};
    if (!cli_parse(&syntax, argv, &none, arena, err) || !log_length_count(&length, &count, err) ||
        !log_filters_select(&filters, &selection, arena, err) ||
        !log_sources_open(&source, &shelf, arena, err) || !union_open(&all, &shelf, err))
        return false;

    cleanup_buffer struct buffer sql = {0}, agents = {0};
    buffer_add_char(&agents, '[');
    for (size_t i = 0; i < selection.agents.count; i++) {
        buffer_add_string(&agents, i ? "," : "");
        encode_string(&agents, span_of(selection.agents.items[i]));
    }
    buffer_add_char(&agents, ']');
    buffer_add_string(&sql, style.as_json ? "SELECT s.*" : "SELECT ");
    if (!style.as_json)
        add_columns(&sql, shelf.is_several);
    buffer_add_string(&sql, shelf.is_several ? of_several : of_one);

    struct query query = query_start(all.database, arena_string(arena, sql.data));
    query_bind_text(&query, buffer_span(&agents));
    query_bind_int(&query, selection.since);
    query_bind_int(&query, selection.until);
    query_bind_int(&query, count);
    if ((printed = table_print(&query, style, err)) < 0)
        return union_fail(&all, err);
    if (!length.last && printed == count)
        report("these are the latest %lld sessions; --all shows every one", (long long)count);
    return !count || log_filters_doubt(&selection, &shelf, printed, err);
}

int cli_log_sessions(char **argv, struct arena *arena, struct error *err)
{
    return sessions(argv, arena, err) ? 0 : -1;
}
