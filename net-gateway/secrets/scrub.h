/* Overwrites secrets in a response with as many asterisks, so that every length and frame around
 * them stays right. Pure. */
#pragma once

#include "net-gateway/http/message.h"

/* NULL for no values. It knows each as it is, percent-encoded, JSON-escaped and within base64. */
struct scrubber *scrubber_new(struct secret_values values);
/* Takes NULL too. Wipes what it held. */
void scrubber_free(struct scrubber *scrubber);
/* One more spelling, before any text. */
void scrubber_add(struct scrubber *scrubber, struct span spelling);

/* For a text that is complete, such as a header's value. Returns it, or a copy in `arena`. */
const char *scrub_string(const struct scrubber *scrubber, const char *text, struct arena *arena);
/* The same for any bytes, which it appends. It leaves the stream alone. */
void scrub_whole(const struct scrubber *scrubber, struct span text, struct buffer *out);

/* For the pieces of one stream. Appends to `out` all but an end that may be the start of a secret.
 * Up to three bytes of such a start are let through and only the rest overwritten: a message that
 * happens to end like that must not wait for the next, which may be waiting for its answer. */
void scrub_piece(struct scrubber *scrubber, struct span piece, struct buffer *out);
/* The same where the rest is sure to come unasked, so that no such start is let through. */
void scrub_part(struct scrubber *scrubber, struct span piece, struct buffer *out);
/* Appends what was held back, and starts a new stream. */
void scrub_finish(struct scrubber *scrubber, struct buffer *out);
