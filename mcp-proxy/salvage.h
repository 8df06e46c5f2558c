/* What can still be told of a message that is garbled, or too long to read, so that whoever waits
 * for it gets an error. Nothing is ever forwarded on its word. */
#pragma once

#include "mcp-proxy/json/value.h"

struct salvage {
    struct json id;
    bool has_version, has_method, has_result, has_error;
    bool has_mcp_method;
    bool has_prefix; /* other text comes before it */
    struct document document;
};

/* `*salvage` starts as all zeroes. `start` and `end` may be the same text, and must outlast it. */
void salvage_read(struct salvage *salvage, struct span start, struct span end);
void salvage_free(struct salvage *salvage);
#define cleanup_salvage CLEANUP(salvage_free)
