#include "common/text/digest.h"

#include <mbedtls/md.h>

#include "common/text/text.h"

void digest(struct span bytes, unsigned char out[DIGEST_BYTES])
{
    if (mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), (const unsigned char *)bytes.data,
                   bytes.size, out) != 0)
        abort();
}

char *digest_hex(struct arena *arena, struct span bytes, size_t digits)
{
    unsigned char hash[DIGEST_BYTES];
    digest(bytes, hash);
    cleanup_buffer struct buffer hex = {0};
    text_add_hex(&hex, hash, sizeof hash);
    return arena_span(arena, (struct span){hex.data, digits});
}
