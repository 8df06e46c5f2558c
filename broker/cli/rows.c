#include "broker/cli/rows.h"

#include <math.h>

#include "broker/history/encoding.h"
#include "common/text/text.h"

static struct span column_bytes(sqlite3_stmt *row, int column)
{
    return query_bytes(&(struct query){.statement = row}, column);
}

bool column_is_for_json(const char *name)
{
    static const char *const names[] = {
        "input",         "output",   "rules", "secrets", "would_deny",
        "configuration", "detected", "args",  "result",  NULL};
    return string_is_among(name, names);
}

static bool holds_json(sqlite3_stmt *row, int column, struct arena *arena)
{
    return column_is_for_json(sqlite3_column_name(row, column)) &&
           decode_value(column_bytes(row, column), arena).type != VALUE_ABSENT;
}

static void add_json_value(struct buffer *out, sqlite3_stmt *row, int column, struct arena *arena)
{
    int type = sqlite3_column_type(row, column);
    bool is_number = type == SQLITE_INTEGER ||
                     (type == SQLITE_FLOAT && isfinite(sqlite3_column_double(row, column)));
    struct span bytes = column_bytes(row, column);
    if (type == SQLITE_NULL) {
        buffer_add_string(out, "null");
    } else if (type == SQLITE_BLOB) {
        buffer_add_char(out, '"');
        text_add_hex(out, bytes.data, bytes.size);
        buffer_add_char(out, '"');
    } else if (is_number || holds_json(row, column, arena)) {
        buffer_add(out, bytes.data, bytes.size);
    } else {
        encode_string(out, bytes);
    }
}

/* JSON lets DEL, C1 controls and direction overrides through, which a terminal would obey. */
void json_add_for_terminal(struct buffer *out, struct span json)
{
    for (size_t at = 0, length; at < json.size; at += length ? length : 1) {
        for (length = 0; at + length < json.size && json.data[at + length] >= ' ' &&
                         json.data[at + length] <= '~';)
            length++;
        if (length) {
            buffer_add(out, json.data + at, length);
            continue;
        }
        uint32_t code_point;
        length = utf8_decode((struct span){json.data + at, json.size - at}, &code_point);
        if (length && is_printable(code_point))
            buffer_add(out, json.data + at, length);
        else if (length && code_point < ' ')
            buffer_add_char(out, ' '); /* only white space is left unescaped in JSON */
        else
            buffer_printf(out, "\\u%04x", length ? code_point : 0xFFFD);
    }
}

void row_as_json(struct buffer *out, sqlite3_stmt *row)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer json = {0};
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        buffer_add_char(&json, column ? ',' : '{');
        encode_string(&json, span_of(sqlite3_column_name(row, column)));
        buffer_add_char(&json, ':');
        add_json_value(&json, row, column, &arena);
    }
    json_add_for_terminal(out, buffer_span(&json));
    buffer_add_string(out, "}\n");
}

void json_start_row(struct buffer *out, const char *history)
{
    buffer_add_char(out, '{');
    if (!history)
        return;
    cleanup_buffer struct buffer member = {0};
    buffer_add_string(&member, "\"history\":");
    encode_string(&member, span_of(history));
    json_add_for_terminal(out, buffer_span(&member));
    buffer_add_char(out, ',');
}

json_t *row_to_json(sqlite3_stmt *row)
{
    json_t *object = json_object();
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buffer struct buffer text = {0};
        add_json_value(&text, row, column, &arena);
        json_t *value = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        json_object_set_new(object, sqlite3_column_name(row, column),
                            value ?: json_string(text_from_bytes(&arena, text.data)));
    }
    return object;
}

static void end_column(struct buffer *out, sqlite3_stmt *row, int column)
{
    buffer_add_char(out, column + 1 < sqlite3_column_count(row) ? '\t' : '\n');
}

void row_as_text(struct buffer *out, sqlite3_stmt *row)
{
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        bool is_blob = sqlite3_column_type(row, column) == SQLITE_BLOB;
        struct span bytes = column_bytes(row, column);
        if (is_blob)
            text_add_hex(out, bytes.data, bytes.size);
        else
            text_add_printable(out, bytes, ESCAPE_NEWLINES);
        end_column(out, row, column);
    }
}

void rows_add_header(struct buffer *out, sqlite3_stmt *statement)
{
    for (int column = 0; column < sqlite3_column_count(statement); column++) {
        text_add_printable(out, span_of(sqlite3_column_name(statement, column)), ESCAPE_NEWLINES);
        end_column(out, statement, column);
    }
}
