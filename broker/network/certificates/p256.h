/* The curve P-256, for certificates. */
#pragma once

#include <mbedtls/ecp.h>

#include "common/buffer.h"

enum {
    SCALAR_BYTES = 32,
    POINT_BYTES = 1 + 2 * SCALAR_BYTES,
};

/* A SubjectPublicKeyInfo, up to its point. */
#define P256_KEY_PREFIX                                                             \
    SPAN("\x30\x59\x30\x13\x06\x07\x2A\x86\x48\xCE\x3D\x02\x01\x06\x08\x2A\x86\x48" \
         "\xCE\x3D\x03\x01\x07\x03\x42\x00")

/* A source of random bytes, as mbedTLS takes one. */
int p256_random(void *unused, unsigned char *bytes, size_t size);
/* Loads the curve too. */
bool p256_make_key(mbedtls_ecp_group *curve, mbedtls_mpi *secret,
                   unsigned char point[POINT_BYTES]) MUST_CHECK;
/* From a SubjectPublicKeyInfo. False unless it is on the curve. */
bool p256_read_key(const mbedtls_ecp_group *curve, struct span key,
                   mbedtls_ecp_point *point) MUST_CHECK;
/* In DER. */
bool p256_add_signature(struct buffer *out, const mbedtls_mpi *r, const mbedtls_mpi *s) MUST_CHECK;
