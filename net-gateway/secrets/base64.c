#include "net-gateway/secrets/base64.h"

#include <openssl/evp.h>
#include <strings.h>

#include "common/tokens.h"

void base64_add(struct buffer *out, struct span bytes)
{
    unsigned char *room = (unsigned char *)buffer_reserve(out, (bytes.size + 2) / 3 * 4);
    int size = EVP_EncodeBlock(room, (const unsigned char *)bytes.data, bytes.size);
    buffer_resize(out, out->size + size);
}

const char *basic_decode(const char *value, struct buffer *out)
{
    if (strncasecmp(value, "Basic", 5) != 0 || (value[5] != ' ' && value[5] != '\t'))
        return NULL;
    const char *encoded = value + 5 + strspn(value + 5, " \t");
    size_t digits = strcspn(encoded, "=");
    size_t padding = strspn(encoded + digits, "=");
    if (digits % 4 == 1 || encoded[digits + padding] || base64_length(encoded) != digits + padding)
        return NULL;

    /* OpenSSL takes only whole groups. */
    cleanup_buffer struct buffer groups = {0};
    buffer_add(&groups, encoded, digits);
    buffer_add(&groups, "AA", -digits % 4);
    unsigned char *room = (unsigned char *)buffer_reserve(out, groups.size);
    if (EVP_DecodeBlock(room, (const unsigned char *)buffer_string(&groups), groups.size) < 0)
        abort();
    buffer_resize(out, out->size + digits * 3 / 4);
    return encoded;
}
