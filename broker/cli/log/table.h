/* Prints the answer to a query. */
#pragma once

#include "broker/history/database.h"

struct table_style {
    bool as_json;
    bool has_header;
    bool is_aligned; /* with spaces; otherwise tabs part the values */
    bool is_cut;     /* to the terminal's width, if it is aligned */
};

/* Returns how many rows there were. The statement is reset before anything waits for the output. */
int64_t table_print(struct query *query, struct table_style style, struct error *err) MUST_CHECK;
