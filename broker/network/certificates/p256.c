#include "broker/network/certificates/p256.h"

#include <sys/random.h>

#include "broker/network/certificates/der.h"

int p256_random(void *unused, unsigned char *bytes, size_t size)
{
    (void)unused;
    return getrandom(bytes, size, 0) == (ssize_t)size ? 0 : MBEDTLS_ERR_ECP_RANDOM_FAILED;
}

bool p256_make_key(mbedtls_ecp_group *curve, mbedtls_mpi *secret, unsigned char point[POINT_BYTES])
{
    CLEANUP(mbedtls_ecp_point_free) mbedtls_ecp_point made;
    mbedtls_ecp_point_init(&made);
    size_t size;
    return mbedtls_ecp_group_load(curve, MBEDTLS_ECP_DP_SECP256R1) == 0 &&
           mbedtls_ecp_gen_keypair(curve, secret, &made, p256_random, NULL) == 0 &&
           mbedtls_ecp_point_write_binary(curve, &made, MBEDTLS_ECP_PF_UNCOMPRESSED, &size, point,
                                          POINT_BYTES) == 0;
}

bool p256_read_key(const mbedtls_ecp_group *curve, struct span key, mbedtls_ecp_point *point)
{
    if (key.size != P256_KEY_PREFIX.size + POINT_BYTES ||
        memcmp(key.data, P256_KEY_PREFIX.data, P256_KEY_PREFIX.size) != 0)
        return false;
    const unsigned char *bytes = (const unsigned char *)key.data + P256_KEY_PREFIX.size;
    return mbedtls_ecp_point_read_binary(curve, point, bytes, POINT_BYTES) == 0 &&
           mbedtls_ecp_check_pubkey(curve, point) == 0;
}

static bool add_scalar(struct buffer *out, const mbedtls_mpi *number)
{
    unsigned char bytes[SCALAR_BYTES];
    if (mbedtls_mpi_write_binary(number, bytes, sizeof bytes) != 0)
        return false;
    der_add_unsigned(out, (struct span){(const char *)bytes, sizeof bytes});
    return true;
}

bool p256_add_signature(struct buffer *out, const mbedtls_mpi *r, const mbedtls_mpi *s)
{
    size_t start = out->size;
    if (!add_scalar(out, r) || !add_scalar(out, s))
        return false;
    der_wrap(out, start, DER_SEQUENCE);
    return true;
}
