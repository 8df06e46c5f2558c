/* Prints the rows of an SQL statement, with the agent's text made harmless. */
#pragma once

#include "broker/config/json.h"
#include "broker/history/database.h"
#include "common/buffer.h"

/* Each appends the current row, with its newline. */
typedef void row_format(struct buffer *out, sqlite3_stmt *row);
/* One JSON object. The columns of `actions` that hold JSON are nested, not quoted. */
row_format row_as_json;
/* Values between tabs, with control characters escaped. */
row_format row_as_text;

/* Opens an object, with a member that names the `history` unless that is NULL. */
void json_start_row(struct buffer *out, const char *history);

/* The same object as row_as_json's. A value that jansson cannot hold is given as its text. */
json_t *row_to_json(sqlite3_stmt *row);

/* Whether the views' columns of that name hold JSON. */
bool column_is_for_json(const char *name);

/* Adds JSON text, with what a terminal would obey escaped. */
void json_add_for_terminal(struct buffer *out, struct span json);

/* The column names, as row_as_text would give them. */
void rows_add_header(struct buffer *out, sqlite3_stmt *statement);
