/* Keys that some JSON decoder takes for one: Go's and .NET's match a key to a field in any case,
 * and those written in C end it at a NUL. */
#pragma once

#include "common/buffer.h"

bool keys_alike(struct span a, struct span b);
/* Appends a spelling that all keys like this one share. */
void key_add_folded(struct buffer *out, struct span key);
