#include "broker/audit/export/csv.h"

#include "broker/cli/rows.h"
#include "common/text/text.h"

/* Some spreadsheets drop the spaces and quotes before one, and take the full-width signs too. */
static bool starts_formula(const char *text)
{
    static const char *const signs[] = {"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
    text += strspn(text, " \"");
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (starts_with(text, signs[i]))
            return true;
    }
    return false;
}

/* Where the decimal sign is a comma, a spreadsheet starts a cell at each semicolon, whatever the
 * quotes around it. */
static void add_cell(struct buffer *out, const char *printable)
{
    bool needs_quotes = strpbrk(printable, ",\"");
    if (needs_quotes)
        buffer_add_char(out, '"');
    for (const char *at = printable; *at;) {
        if ((at == printable || at[-1] == ';') && starts_formula(at))
            buffer_add_char(out, '\'');
        size_t size = strcspn(at, "\";");
        size += at[size] != '\0';
        buffer_add(out, at, size);
        at += size;
        if (at[-1] == '"')
            buffer_add_char(out, '"');
    }
    if (needs_quotes)
        buffer_add_char(out, '"');
}

/* JSON has another spelling for a semicolon, so its value can stay as it is. */
static void add_json(struct buffer *out, struct span json)
{
    for (struct span part; json.size;) {
        bool has_semicolon = span_cut(&json, ';', &part);
        json_add_for_terminal(out, part);
        if (has_semicolon)
            buffer_add_string(out, "\\u003b");
    }
}

static void add_text(struct buffer *out, struct span text, bool is_json)
{
    cleanup_buffer struct buffer printable = {0};
    if (is_json)
        add_json(&printable, text);
    else
        text_add_printable(&printable, text, ESCAPE_NEWLINES);
    add_cell(out, buffer_string(&printable));
}

static void add_name(struct buffer *out, sqlite3_stmt *statement, int column)
{
    add_cell(out, sqlite3_column_name(statement, column));
}

static void add_value(struct buffer *out, sqlite3_stmt *row, int column)
{
    bool is_number = sqlite3_column_type(row, column) == SQLITE_INTEGER;
    struct span bytes = query_bytes(&(struct query){.statement = row}, column);
    if (is_number || !bytes.size)
        buffer_add(out, bytes.data, bytes.size);
    else
        add_text(out, bytes, column_is_for_json(sqlite3_column_name(row, column)));
}

static void add_line(struct buffer *out, const char *first, sqlite3_stmt *statement,
                     void (*add)(struct buffer *out, sqlite3_stmt *statement, int column))
{
    if (first)
        add_text(out, span_of(first), false);
    for (int column = 0; column < sqlite3_column_count(statement); column++) {
        if (first || column)
            buffer_add_char(out, ',');
        add(out, statement, column);
    }
    buffer_add_string(out, "\r\n");
}

void csv_add_header(struct buffer *out, const char *first, sqlite3_stmt *statement)
{
    add_line(out, first, statement, add_name);
}

void csv_add_row(struct buffer *out, const char *first, sqlite3_stmt *row)
{
    add_line(out, first, row, add_value);
}
