/* BLAKE2s-256 (RFC 7693), unkeyed. */
#pragma once

#include <stdint.h>

#include "common/span.h"

enum {
    BLAKE2S_BYTES = 32
};

void blake2s(struct span input, uint8_t digest[BLAKE2S_BYTES]);
