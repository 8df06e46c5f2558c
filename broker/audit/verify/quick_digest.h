/* SHA-256 for millions of short messages. OpenSSL uses the processor's SHA instructions, and
 * mbedTLS does not. It is loaded only when it is needed, as linking it would slow every session's
 * start. */
#pragma once

#include "common/buffer.h"
#include "common/digest.h"

bool quick_digest_load(struct error *err) MUST_CHECK;
/* It uses the room after the message. */
void quick_digest(struct buffer *message, unsigned char out[DIGEST_BYTES]);
