#include "broker/audit/verify/quick_digest.h"

#define OPENSSL_SUPPRESS_DEPRECATED /* what replaces these has more to set up for each message */
#include <dlfcn.h>
#include <endian.h>
#include <openssl/macros.h>
#include <openssl/opensslv.h>
#include <openssl/sha.h>
#include <sys/param.h>

static __typeof__(SHA256_Init) *start;
static __typeof__(SHA256_Transform) *transform;

bool quick_digest_load(struct error *err)
{
    void *library = dlopen("libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION), RTLD_LAZY);
    return (library && (start = dlsym(library, "SHA256_Init")) &&
            (transform = dlsym(library, "SHA256_Transform"))) ||
           fail(err, "cannot load OpenSSL's libcrypto, which verifying needs: %s", dlerror());
}

/* Returns the size with the padding. */
static size_t pad(struct buffer *message)
{
    uint64_t bits = htobe64(8 * (uint64_t)message->size);
    size_t padded = (message->size + sizeof bits) / SHA256_CBLOCK * SHA256_CBLOCK + SHA256_CBLOCK;
    char *end = buffer_reserve(message, SHA256_CBLOCK + sizeof bits);
    memset(end, 0, SHA256_CBLOCK);
    *end = (char)0x80;
    memcpy(message->data + padded - sizeof bits, &bits, sizeof bits);
    return padded;
}

/* It takes a block of each in turn, since the processor can work on unrelated blocks at once. */
void quick_digest(struct buffer *messages, size_t count, unsigned char out[][DIGEST_BYTES])
{
    SHA256_CTX states[DIGESTS_AT_ONCE];
    size_t sizes[DIGESTS_AT_ONCE], longest = 0;
    for (size_t i = 0; i < count; i++) {
        start(&states[i]);
        sizes[i] = pad(&messages[i]);
        longest = MAX(longest, sizes[i]);
    }
    for (size_t at = 0; at < longest; at += SHA256_CBLOCK) {
        for (size_t i = 0; i < count; i++)
            if (at < sizes[i])
                transform(&states[i], (const unsigned char *)messages[i].data + at);
    }
    for (size_t i = 0; i < count; i++) {
        messages[i].data[messages[i].size] = '\0';
        for (size_t word = 0; word < COUNT_OF(states->h); word++)
            memcpy(out[i] + 4 * word, &(uint32_t){htobe32(states[i].h[word])}, 4);
    }
}
