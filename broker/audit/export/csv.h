/* Rows as RFC 4180 has them, in which no text is a formula or holds a control character. */
#pragma once

#include "broker/history/database.h"
#include "common/buffer.h"

/* Each appends a line. `first`, unless NULL, is a cell to put before the statement's. */
void csv_add_header(struct buffer *out, const char *first, sqlite3_stmt *statement);
void csv_add_row(struct buffer *out, const char *first, sqlite3_stmt *row);
