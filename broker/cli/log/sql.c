/* `weir log sql`: one read-only query. */
#include "broker/audit/shelf/union.h"
#include "broker/cli/log/log.h"
#include "broker/cli/log/table.h"
#include "common/file.h"
#include "common/text/text.h"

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

static bool reject(const struct shelf_union *all, struct error *err)
{
    const char *message = sqlite3_errmsg(all->database->handle);
    struct suggestion nearest = {.word = span_of(message)};
    bool is_about_view = span_skip(&nearest.word, "no such table: ");
    error_set(err, "the query is not valid: %.500s. It can read the views", message);
    VEC_EACH (view, &all->views) {
        error_append(err, "%s %s", view == all->views.items ? "" : ",", *view);
        suggestion_offer(&nearest, span_of(*view));
    }
    if (is_about_view && nearest.best.size)
        error_append(err, "; did you mean %.*s?", SPAN_ARG(nearest.best));
    return false;
}

static bool prepare_query(const struct shelf_union *all, const char *text, sqlite3_stmt **statement,
                          struct error *err)
{
    sqlite3 *handle = all->database->handle;
    sqlite3_set_authorizer(handle, only_reading, NULL);
    CLEANUP(finalize) sqlite3_stmt *another = NULL;
    int result = sqlite3_prepare_v2(handle, text, -1, statement, &text);
    if (result == SQLITE_OK)
        result = sqlite3_prepare_v2(handle, text, -1, &another, NULL);
    if (result == SQLITE_CORRUPT)
        return database_fail(all->database, NULL, err);
    if (result != SQLITE_OK)
        return reject(all, err);
    if (!*statement || another)
        return fail(err, "give exactly one query, as in \"SELECT * FROM actions\"");
    return (sqlite3_stmt_readonly(*statement) && sqlite3_column_count(*statement) > 0) ||
           fail(err, "the history is read-only; give a SELECT");
}

/* Such as json_extract on what is not JSON, for which no history is to blame. */
static bool blame(const struct shelf_union *all, struct error *err)
{
    if (!*all->fault.message && sqlite3_errcode(all->database->handle) == SQLITE_ERROR)
        return fail(err, "the query failed: %.500s", sqlite3_errmsg(all->database->handle));
    return union_fail(all, err);
}

static bool read_query(const char *argument, struct buffer *text, struct error *err)
{
    enum {
        MOST_BYTES = 16 << 20
    };
    if (!string_equal(argument, "-")) {
        buffer_add_string(text, argument);
        return true;
    }
    return (fd_read_all(STDIN_FILENO, MOST_BYTES, text, err) ||
            fail_within(err, "cannot read the query")) &&
           (strlen(buffer_string(text)) == text->size ||
            fail(err, "the query has a zero byte; save it as UTF-8"));
}

static bool sql(char **argv, struct arena *arena, struct error *err)
{
    struct log_source source = {0};
    bool is_terminal = isatty(STDOUT_FILENO);
    struct table_style style = {.has_header = is_terminal, .is_aligned = is_terminal};
    const struct cli_option table[] = {
        {"json", NULL, "Print one JSON object for each row", .flag = &style.as_json},
        {"header", NULL, "Print the column names (default on a terminal)",
         .flag = &style.has_header},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir log sql [options] QUERY",
        "Runs one read-only SQL query, and prints each row's values between tabs, or on a\n"
        "terminal in columns. A QUERY of - is read from standard input. Over several histories,\n"
        "each view has the further column `history`. Times are text, with a T before the hour:\n"
        "compare one with what datetime() gives only as datetime(time).",
        cli_join_options(log_sources_options(&source, arena), table, arena), 1, 1};
    struct string_list operands;
    cleanup_buffer struct buffer text = {0};
    cleanup_shelf struct shelf shelf = {0};
    cleanup_union struct shelf_union all = {0};
    CLEANUP(finalize) sqlite3_stmt *rows = NULL;
    return cli_parse(&syntax, argv, &operands, arena, err) &&
           read_query(operands.items[0], &text, err) &&
           log_sources_open(&source, &shelf, arena, err) && union_open(&all, &shelf, err) &&
           prepare_query(&all, buffer_string(&text), &rows, err) &&
           (table_print(&(struct query){all.database, rows}, style, err) >= 0 || blame(&all, err));
}

int cli_log_sql(char **argv, struct arena *arena, struct error *err)
{
    return sql(argv, arena, err) ? 0 : -1;
}
