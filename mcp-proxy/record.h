/* Turns values into the records that the broker reads (common/messages/mcp.h). */
#pragma once

#include "common/messages/mcp.h"
#include "mcp-proxy/json/value.h"

enum {
    MAX_UNREAD_RECORD_BYTES = 64 << 10, /* for a result that only the history will hold */
    MAX_RECORD_BLOB_BYTES = 1 << 10,
};

struct record_form {
    size_t limit; /* at least a KiB */
    bool without_blobs;
    /* Keys are in order, and what is unreadable has a digest, so that two records are equal only
     * if their values are. */
    bool canonical;
};

/* With U+FFFD for each lone surrogate and stray byte. The result is all of `out`. */
struct span mend_text(struct span bytes, struct buffer *out);

/* Appends `{}` for an absent value or null, and an unreadable record for any other but an object.
 * Its document must have no flaw. */
void add_record(struct buffer *out, struct json object, struct record_form form);
/* What rules see as a request's `args`. */
void add_params_record(struct buffer *out, struct json params);
/* `what` needs no escapes. */
void add_unreadable(struct buffer *out, const char *what);

/* One of `result` and `error` is given. The outcome points into `record` and `text`. */
struct net_outcome record_answer(struct json result, struct json error, bool rules_read_results,
                                 struct buffer *record, struct buffer *text);
