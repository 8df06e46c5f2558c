#include "unpack/checksum.h"

#include "common/fault.h"
#include "common/text/text.h"

void checksum_prepare(void)
{
    EVP_MD_free(EVP_MD_fetch(NULL, "SHA256", NULL));
}

static const EVP_MD *algorithm_of(const char *digest)
{
    struct span hex = span_of(digest);
    const EVP_MD *algorithm = span_skip(&hex, "sha256:")   ? EVP_sha256()
                              : span_skip(&hex, "sha512:") ? EVP_sha512()
                                                           : NULL;
    return algorithm && hex.size == 2 * (size_t)EVP_MD_get_size(algorithm) &&
                   strspn(hex.data, "0123456789abcdef") == hex.size
               ? algorithm
               : NULL;
}

bool checksum_start(struct checksum *sum, const char *expected, struct error *err)
{
    const EVP_MD *algorithm = algorithm_of(expected);
    if (!algorithm)
        return fail(err, "\"%.140s\" is not a sha256 or sha512 digest", expected);
    *sum = (struct checksum){expected, EVP_MD_CTX_new()};
    return (sum->context && EVP_DigestInit_ex(sum->context, algorithm, NULL)) ||
           fail(err, "OpenSSL cannot compute %.6s", expected);
}

void checksum_add(struct checksum *sum, struct span bytes)
{
    if (!EVP_DigestUpdate(sum->context, bytes.data, bytes.size))
        exit_out_of_memory();
}

bool checksum_finish(struct checksum *sum, struct error *err)
{
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned size;
    if (!EVP_DigestFinal_ex(sum->context, hash, &size))
        exit_out_of_memory();
    cleanup_buffer struct buffer hex = {0};
    text_add_hex(&hex, hash, size);
    return string_equal(buffer_string(&hex), strchr(sum->expected, ':') + 1) ||
           fail(err, "its contents do not match the digest %s; save the image again",
                sum->expected);
}

void checksum_free(struct checksum *sum)
{
    EVP_MD_CTX_free(sum->context);
}
