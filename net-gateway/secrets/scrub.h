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

/* For the pieces of one stream. Holds back a printable end, as much of it as a secret could fill.
 * It does so whatever the text: the client sees what is held, and could otherwise have a host echo
 * guesses and learn a secret byte by byte. */
void scrub_piece(struct scrubber *scrubber, struct span piece, struct buffer *out);
/* For when the sender has paused, and may be waiting for an answer. Appends what was held back but
 * for four or more bytes that do start a secret. Of one that starts with fewer, the rest is still
 * overwritten. */
void scrub_pause(struct scrubber *scrubber, struct buffer *out);
/* Appends what was held back, and starts a new stream. */
void scrub_finish(struct scrubber *scrubber, struct buffer *out);
/* Whether any piece so far has had a secret. */
bool scrubber_has_found(const struct scrubber *scrubber);
