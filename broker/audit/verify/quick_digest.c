#include "broker/audit/verify/quick_digest.h"

#define OPENSSL_SUPPRESS_DEPRECATED /* what replaces these has more to set up for each message */
#include <dlfcn.h>
#include <endian.h>
#include <openssl/macros.h>
#include <openssl/opensslv.h>
#include <openssl/sha.h>

static __typeof__(SHA256_Init) *start;
static __typeof__(SHA256_Update) *update;

bool quick_digest_load(struct error *err)
{
    void *library = dlopen("libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION), RTLD_LAZY);
    return (library && (start = dlsym(library, "SHA256_Init")) &&
            (update = dlsym(library, "SHA256_Update"))) ||
           fail(err, "cannot load OpenSSL's libcrypto, which verifying needs: %s", dlerror());
}

/* Padding it here takes a fifth less time than SHA256_Final, which copies and wipes. */
void quick_digest(struct buffer *message, unsigned char out[DIGEST_BYTES])
{
    uint64_t bits = htobe64(8 * (uint64_t)message->size);
    size_t padded = (message->size + sizeof bits) / SHA256_CBLOCK * SHA256_CBLOCK + SHA256_CBLOCK;
    char *end = buffer_reserve(message, SHA256_CBLOCK + sizeof bits);
    memset(end, 0, SHA256_CBLOCK);
    *end = (char)0x80;
    memcpy(message->data + padded - sizeof bits, &bits, sizeof bits);
    SHA256_CTX state;
    start(&state);
    update(&state, message->data, padded);
    *end = '\0';
    for (size_t i = 0; i < COUNT_OF(state.h); i++)
        out = mempcpy(out, &(uint32_t){htobe32(state.h[i])}, sizeof(uint32_t));
}
