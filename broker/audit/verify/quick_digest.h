/* SHA-256 for millions of short messages. OpenSSL uses the processor's SHA instructions, and
 * mbedTLS does not. It is loaded only when it is needed, as linking it would slow every session's
 * start. */
#pragma once

#include "common/buffer.h"
#include "common/text/digest.h"

enum {
    DIGESTS_AT_ONCE = 16
};

bool quick_digest_load(struct error *err) MUST_CHECK;
/* For up to DIGESTS_AT_ONCE messages. It uses the room after each. */
void quick_digest(struct buffer *messages, size_t count, unsigned char out[][DIGEST_BYTES]);
