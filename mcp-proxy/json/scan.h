/* A strict JSON scanner. It builds no tree: a value is the span that spells it, so numbers keep
 * their spelling and whatever is forwarded is what was read. */
#pragma once

#include "common/buffer.h"

enum {
    MAX_JSON_DEPTH = 256,
    LONG_VALUE_BYTES = 128,
};

/* A value in a document, which must outlast it. All zeroes is an absent one. */
struct json {
    struct span text;
    const struct document *document;
};

struct extent {
    uint32_t start;
    uint32_t size;
};

/* All zeroes is empty. It must not be moved once it is read. */
struct document {
    struct json root;
    /* Why two parsers may disagree about it although it is well formed, or NULL. */
    const char *flaw;
    bool is_utf8;
    /* Where each string, array and object of at least LONG_VALUE_BYTES lies within the root, in
     * order, so that passing over one never means reading it again. */
    VEC(struct extent) long_values;
    struct buffer copy; /* the text, if the document has its own */
};

/* Without a byte order mark, or white space at either end. */
struct span json_trim(struct span text);

/* `text` is any bytes. Returns the root, which is absent if they are not JSON. It has a space for
 * each CR and LF, at which a reader of lines could otherwise find a second message. */
struct json document_read(struct document *document, struct span text);
void document_free(struct document *document);
#define cleanup_document CLEANUP(document_free)

/* Whether two are equal. It may reorder them. */
bool spans_repeat(struct span *spans, size_t count);

static inline bool is_json_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}
