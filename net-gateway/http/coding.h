/* Undoes a Content-Encoding: gzip, deflate, br or zstd. Pure. */
#pragma once

#include "net-gateway/http/message.h"

bool coding_is_named(const struct headers *headers);

/* NULL unless the headers name exactly one coding that it knows. */
struct decoder *decoder_new(const struct headers *headers);
void decoder_restart(struct decoder *decoder);
void decoder_free(struct decoder *decoder); /* takes NULL too */

enum decoded {
    DECODED_AS_IS, /* it has no coding, and nothing was appended */
    DECODED_WHOLE,
    DECODED_PART,    /* the input ends early, or `limit` was reached */
    DECODED_NOTHING, /* the coding is unknown, or the input is damaged */
};

/* Moves `*input` past what it reads, and appends at most `limit` bytes. If it appends that many, it
 * may have more even with no input left. */
enum decoded decoder_run(struct decoder *decoder, struct span *input, size_t limit,
                         struct buffer *out);

/* For a body or its start. Appends at most `limit` bytes. */
enum decoded coding_undo(const struct headers *headers, struct span body, size_t limit,
                         struct buffer *out);
