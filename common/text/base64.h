/* Base64 (RFC 4648). */
#pragma once

#include "common/buffer.h"

/* With padding. */
void base64_add(struct buffer *out, struct span bytes);
/* Takes either alphabet, with or without padding, and skips white space. */
bool base64_decode(struct buffer *out, struct span text) MUST_CHECK;
