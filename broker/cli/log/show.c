#include <stdio.h>

#include "broker/audit/finder.h"
#include "broker/cli/log/log.h"
#include "broker/cli/rows.h"
#include "common/text.h"

enum {
    ROWS_ON_A_TERMINAL = 50
};

struct log_options {
    struct log_source source;
    const char *last;
    bool all;
    bool json;
};

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

/* The columns are those of LISTING. */
static void row_as_listing(struct buffer *out, sqlite3_stmt *row)
{
    const struct query query = {.statement = row};
    cleanup_buffer struct buffer line = {0};
    buffer_printf(&line, "%6lld  %.*s  %-5.*s  %-8.*s  %s%.*s", (long long)query_int(&query, 0),
                  SPAN_ARG(query_bytes(&query, 1)), SPAN_ARG(query_bytes(&query, 2)),
                  SPAN_ARG(query_bytes(&query, 3)), query_int(&query, 4) ? "  " : "",
                  SPAN_ARG(query_bytes(&query, 5)));
    if (query_bytes(&query, 6).size)
        buffer_printf(&line, "  [%.*s]", SPAN_ARG(query_bytes(&query, 6)));
    text_add_printable(out, buffer_span(&line), ESCAPE_NEWLINES);
    buffer_add_char(out, '\n');
}

#define LISTING                                                                                   \
    "id, substr(time, 1, 19) || 'Z', verdict,"                                                    \
    " CASE WHEN action = 'mcp:call' AND state = 'done'"                                           \
    " THEN iif(json_extract(output, '$.ok'), 'ok', 'error')"                                      \
    " ELSE coalesce(iif(action = 'http:request', 'HTTP ', 'exit ') ||"                            \
    " json_extract(output, '$.status'), state) END, parent, summary,"                             \
    " CASE WHEN verdict IS NOT 'allow' OR would_deny THEN iif(would_deny, 'would deny: ', '') ||" \
    " coalesce((SELECT group_concat(value, ', ') FROM json_each(rules)), reason,"                 \
    " 'no permit') ELSE coalesce(reason, 'approved by ' || approver) END"

#define HIT_LISTING "id, substr(time, 1, 19) || 'Z', 'limit', name, action, message, NULL"

/* Sets the id after which to list, so that `count` rows are left; 0 for all. */
static bool find_start(struct database *database, int64_t count, int64_t *start, struct error *err)
{
    cleanup_query struct query query =
        query_start(database, "SELECT id FROM actions ORDER BY id DESC LIMIT 1 OFFSET ?");
    query_bind_int(&query, count);
    *start = query_row(&query) ? query_int(&query, 0) : 0;
    return query_done(&query, err);
}

static bool rows_wanted(const struct log_options *options, int64_t *count, struct error *err)
{
    *count = !options->all && isatty(STDOUT_FILENO) ? ROWS_ON_A_TERMINAL : -1;
    if (!options->last)
        return true;
    char *end;
    *count = strtoll(options->last, &end, 10);
    return (!*end && *count >= 0 && !options->all) ||
           fail(err, "--last takes a number of rows, as in --last 20, and does not go with --all");
}

static bool show(char **argv, struct arena *arena, struct error *err)
{
    struct log_options options = {0};
    const struct cli_option table[] = {
        {"json", NULL, "Print one JSON object for each row", .flag = &options.json},
        {"last", "N", "Only the latest N actions (default on a terminal: 50)", &options.last},
        {"all", NULL, "Every action, also on a terminal", .flag = &options.all},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir log [show] [options], weir log why [ID], or weir log sql [options] QUERY",
        "Lists the recorded actions, oldest first. Those that another command made are indented.",
        cli_join_options(log_source_options(&options.source, arena), table, arena)};
    struct string_list none;
    cleanup_finder struct finder finder = {0};
    const char *path;
    int64_t count, start = 0;
    if (!cli_parse(&syntax, argv, &none, arena, err) || !rows_wanted(&options, &count, err) ||
        !(path = log_source_path(&options.source, arena, err)) ||
        !finder_open(&finder, path, err) ||
        (count >= 0 && !find_start(&finder.database, count, &start, err)))
        return false;

    CLEANUP(finalize) sqlite3_stmt *rows = NULL;
    const char *sql = options.json ? "SELECT * FROM actions WHERE id > ?1 ORDER BY id"
                                   : "SELECT " LISTING " FROM actions WHERE id > ?1 UNION ALL"
                                     " SELECT " HIT_LISTING
                                     " FROM limit_hits WHERE id > ?1 ORDER BY 1";
    if (sqlite3_prepare_v2(finder.database.handle, sql, -1, &rows, NULL) != SQLITE_OK ||
        sqlite3_bind_int64(rows, 1, start) != SQLITE_OK)
        return database_fail(&finder.database, NULL, err);
    if (start && !options.last)
        report("showing the latest %d actions; --all shows every one", ROWS_ON_A_TERMINAL);
    if (!options.json)
        printf("%6s  %-20s  %-5s  %-8s  %s\n", "ID", "TIME", "", "OUTCOME",
               "ACTION [RULE OR REASON]");
    return rows_print(&finder.database, rows, options.json ? row_as_json : row_as_listing, err);
}

int cli_log_show(char **argv, struct arena *arena, struct error *err)
{
    return show(argv, arena, err) ? 0 : -1;
}
