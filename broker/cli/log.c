#include <stdio.h>

#include "broker/authoring/hindsight/why.h"
#include "broker/cli/cli.h"
#include "broker/cli/reports.h"
#include "broker/cli/rows.h"
#include "broker/cli/start.h"
#include "broker/history/sessions.h"
#include "common/text.h"

enum {
    ROWS_ON_A_TERMINAL = 50
};

struct log_options {
    struct config_flags flags;
    const char *workspace;
    const char *last;
    bool all;
    bool json;
    bool header;
};

#define COMMON_OPTIONS(options)                                                               \
    {"history", "FILE", "The history to read (default: the workspace's)",                     \
     &(options).flags.history},                                                               \
        {"workspace", "FOLDER", "The workspace whose history to read", &(options).workspace}, \
        {"config", "FILE", "The settings that name the history", &(options).flags.config},    \
    {                                                                                         \
        "json", NULL, "Print one JSON object for each row", .flag = &(options).json           \
    }

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

static bool open_history(struct database *database, const struct log_options *options,
                         struct arena *arena, struct error *err)
{
    const char *path = start_find_history(&options->flags, options->workspace, arena, err);
    return path && database_open_read_only(database, path, err) &&
           sessions_show_killed(database, err);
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
        COMMON_OPTIONS(options),
        {"last", "N", "Only the latest N actions (default on a terminal: 50)", &options.last},
        {"all", NULL, "Every action, also on a terminal", .flag = &options.all},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir log [show] [options], weir log why [ID], or weir log sql [options] QUERY",
        "Lists the recorded actions, oldest first. Those that another command made are indented.",
        table};
    struct string_list none;
    cleanup_database struct database database = {0};
    int64_t count, start = 0;
    if (!cli_parse(&syntax, argv, &none, arena, err) || !rows_wanted(&options, &count, err) ||
        !open_history(&database, &options, arena, err) ||
        (count >= 0 && !find_start(&database, count, &start, err)))
        return false;

    CLEANUP(finalize) sqlite3_stmt *rows = NULL;
    const char *sql = options.json ? "SELECT * FROM actions WHERE id > ?1 ORDER BY id"
                                   : "SELECT " LISTING " FROM actions WHERE id > ?1 UNION ALL"
                                     " SELECT " HIT_LISTING
                                     " FROM limit_hits WHERE id > ?1 ORDER BY 1";
    if (sqlite3_prepare_v2(database.handle, sql, -1, &rows, NULL) != SQLITE_OK ||
        sqlite3_bind_int64(rows, 1, start) != SQLITE_OK)
        return database_fail(&database, NULL, err);
    if (start && !options.last)
        report("showing the latest %d actions; --all shows every one", ROWS_ON_A_TERMINAL);
    if (!options.json)
        printf("%6s  %-20s  %-5s  %-8s  %s\n", "ID", "TIME", "", "OUTCOME",
               "ACTION [RULE OR REASON]");
    return rows_print(&database, rows, options.json ? row_as_json : row_as_listing, err);
}

/* A read-only connection could still write other files, with ATTACH or VACUUM INTO. */
static int only_reading(void *unused, int action, const char *first, const char *second,
                        const char *schema, const char *view)
{
    (void)unused, (void)first, (void)second, (void)schema, (void)view;
    return action == SQLITE_ATTACH ? SQLITE_DENY : SQLITE_OK;
}

static bool prepare_query(struct database *database, const char *text, sqlite3_stmt **statement,
                          struct error *err)
{
    sqlite3_set_authorizer(database->handle, only_reading, NULL);
    CLEANUP(finalize) sqlite3_stmt *another = NULL;
    int result = sqlite3_prepare_v2(database->handle, text, -1, statement, &text);
    if (result == SQLITE_OK)
        result = sqlite3_prepare_v2(database->handle, text, -1, &another, NULL);
    if (result == SQLITE_CORRUPT)
        return database_fail(database, NULL, err);
    if (result != SQLITE_OK)
        return fail(err,
                    "the query is not valid: %s. It can read the views actions, sessions, "
                    "approvals and reloads",
                    sqlite3_errmsg(database->handle));
    if (!*statement || another)
        return fail(err, "give exactly one query, as in \"SELECT * FROM actions\"");
    return (sqlite3_stmt_readonly(*statement) && sqlite3_column_count(*statement) > 0) ||
           fail(err, "the history is read-only; give a SELECT");
}

static bool sql(char **argv, struct arena *arena, struct error *err)
{
    struct log_options options = {0};
    const struct cli_option table[] = {
        COMMON_OPTIONS(options),
        {"header", NULL, "Print the column names (default on a terminal)", .flag = &options.header},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir log sql [options] QUERY",
        "Runs one read-only SQL query, and prints each row's values between tabs.", table, 1, 1};
    struct string_list text;
    cleanup_database struct database database = {0};
    CLEANUP(finalize) sqlite3_stmt *rows = NULL;
    if (!cli_parse(&syntax, argv, &text, arena, err) ||
        !open_history(&database, &options, arena, err) ||
        !prepare_query(&database, text.items[0], &rows, err))
        return false;
    if (!options.json && (options.header || isatty(STDOUT_FILENO))) {
        cleanup_buffer struct buffer header = {0};
        rows_add_header(&header, rows);
        fputs(buffer_string(&header), stdout);
    }
    return rows_print(&database, rows, options.json ? row_as_json : row_as_text, err);
}

static bool parse_id(const char *text, int64_t *id, struct error *err)
{
    return !text || (span_to_number(span_of(text), 10, id) && *id > 0) ||
           fail(err,
                "an id is a number from a refusal or from `weir log`, as in `weir log why 42`");
}

static int why(char **argv, struct arena *arena, struct error *err)
{
    struct log_options options = {0};
    const struct cli_option table[] = {COMMON_OPTIONS(options), {0}};
    const struct cli_syntax syntax = {
        "weir log why [ID] [options]",
        "Explains the verdict on an action, or with no ID, the latest refusal: the rules, each "
        "condition's value, and the past events that decided it.",
        table, 0, 1};
    struct string_list operands;
    int64_t id = 0;
    if (!cli_parse(&syntax, argv, &operands, arena, err) || !parse_id(operands.items[0], &id, err))
        return -1;
    const char *path = start_find_history(&options.flags, options.workspace, arena, err);
    cleanup_snapshot struct snapshot snapshot = {0};
    if (!path || !snapshot_open(&snapshot, path, err) ||
        (!id && !why_latest_refusal(&snapshot, &id, err)))
        return -1;
    if (!id) {
        report("nothing has been refused. `weir log why ID` explains any action that `weir log` "
               "lists");
        return EXIT_NEGATIVE;
    }
    json_auto_t *explanation = why_explain(&snapshot, id, err);
    if (!explanation)
        return -1;
    (options.json ? report_as_json : report_why)(explanation);
    return json_is_false(json_object_get(explanation, "agrees")) ? EXIT_NEGATIVE : 0;
}

int cli_log(char **argv)
{
    static const struct cli_command explain[] = {{"why", .attempt = why}, {0}};
    if (argv[1] && string_equal(argv[1], "why"))
        return cli_dispatch("weir log", explain, argv);
    cleanup_arena struct arena arena = {0};
    struct error err;
    const char *verb = argv[1] ? argv[1] : "";
    if (string_equal(verb, "sql") ? sql(argv + 1, &arena, &err)
                                  : show(argv + string_equal(verb, "show"), &arena, &err))
        return 0;
    report("%s", err.message);
    return EXIT_BAD_INPUT;
}
