/* Base64 (RFC 4648), and the Basic credentials that are written in it (RFC 7617). */
#pragma once

#include "common/buffer.h"

/* With padding. */
void base64_add(struct buffer *out, struct span bytes);

/* If a header's value is Basic credentials, padded or not, appends "user:password" and returns
 * where in `value` its encoding starts. Else NULL. */
const char *basic_decode(const char *value, struct buffer *out);
