/* SHA-256. */
#pragma once

#include "common/arena.h"

enum {
    DIGEST_BYTES = 32
};

void digest(struct span bytes, unsigned char out[DIGEST_BYTES]);
/* The first `digits` hexadecimal digits of it, at most 64. */
char *digest_hex(struct arena *arena, struct span bytes, size_t digits);
