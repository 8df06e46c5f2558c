#include <stdio.h>

#include "broker/audit/finder.h"
#include "broker/cli/log/log.h"
#include "broker/cli/rows.h"
#include "common/text.h"

struct log_options {
    struct log_source source;
    bool json;
    bool header;
};

static void finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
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
        {"json", NULL, "Print one JSON object for each row", .flag = &options.json},
        {"header", NULL, "Print the column names (default on a terminal)", .flag = &options.header},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir log sql [options] QUERY",
        "Runs one read-only SQL query, and prints each row's values between tabs.",
        cli_join_options(log_source_options(&options.source, arena), table, arena), 1, 1};
    struct string_list text;
    cleanup_finder struct finder finder = {0};
    const char *path;
    CLEANUP(finalize) sqlite3_stmt *rows = NULL;
    if (!cli_parse(&syntax, argv, &text, arena, err) ||
        !(path = log_source_path(&options.source, arena, err)) ||
        !finder_open(&finder, path, err) ||
        !prepare_query(&finder.database, text.items[0], &rows, err))
        return false;
    if (!options.json && (options.header || isatty(STDOUT_FILENO))) {
        cleanup_buffer struct buffer header = {0};
        rows_add_header(&header, rows);
        fputs(buffer_string(&header), stdout);
    }
    return rows_print(&finder.database, rows, options.json ? row_as_json : row_as_text, err);
}

int cli_log_sql(char **argv, struct arena *arena, struct error *err)
{
    return sql(argv, arena, err) ? 0 : -1;
}
