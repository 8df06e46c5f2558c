/* Basic credentials (RFC 7617), which are written in base64. */
#pragma once

#include "common/text/base64.h"

/* If a header's value is Basic credentials, padded or not, appends "user:password" and returns
 * where in `value` its encoding starts. Else NULL. */
const char *basic_decode(const char *value, struct buffer *out);
