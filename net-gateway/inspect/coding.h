/* Undoes the Content-Encoding of a request's body. Pure. */
#pragma once

#include "net-gateway/http/message.h"

enum decoded {
    DECODED_AS_IS, /* it has no coding, and nothing was appended */
    DECODED_WHOLE,
    DECODED_PART,    /* the input ends early, or `limit` was reached */
    DECODED_NOTHING, /* the coding is not gzip or deflate, or the input is damaged */
};

/* Appends at most `limit` bytes. */
enum decoded coding_undo(const struct headers *headers, struct span body, size_t limit,
                         struct buffer *out);
