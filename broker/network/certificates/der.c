#include "broker/network/certificates/der.h"

#include <mbedtls/asn1.h>
#include <sys/param.h>

#include "common/text/base64.h"

void der_wrap(struct buffer *out, size_t start, int tag)
{
    size_t size = out->size - start;
    size_t length_bytes = size < 0x80 ? 0 : size <= 0xFF ? 1 : 2, head = 2 + length_bytes;
    buffer_reserve(out, head);
    char *element = out->data + start;
    memmove(element + head, element, size);
    element[0] = (char)tag;
    element[1] = (char)(length_bytes ? 0x80 | length_bytes : size);
    for (size_t i = 0; i < length_bytes; i++)
        element[head - 1 - i] = (char)(size >> 8 * i);
    buffer_resize(out, out->size + head);
}

void der_add(struct buffer *out, int tag, struct span contents)
{
    size_t start = out->size;
    buffer_add(out, contents.data, contents.size);
    der_wrap(out, start, tag);
}

void der_add_unsigned(struct buffer *out, struct span magnitude)
{
    while (magnitude.size > 1 && magnitude.data[0] == 0)
        magnitude = span_after(magnitude, 1);
    size_t start = out->size;
    if (magnitude.data[0] & 0x80)
        buffer_add_char(out, 0);
    buffer_add(out, magnitude.data, magnitude.size);
    der_wrap(out, start, DER_INTEGER);
}

void der_add_pem(struct buffer *out, const char *label, struct span der)
{
    const size_t line = 48;
    buffer_printf(out, "-----BEGIN %s-----\n", label);
    for (size_t at = 0; at < der.size; at += line) {
        base64_add(out, (struct span){der.data + at, MIN(line, der.size - at)});
        buffer_add_char(out, '\n');
    }
    buffer_printf(out, "-----END %s-----\n", label);
}

struct reader der_enter(struct reader *reader, int tag)
{
    unsigned char *at = (unsigned char *)reader->rest.data, *end = at + reader->rest.size;
    size_t size;
    if (reader->failed || mbedtls_asn1_get_tag(&at, end, &size, tag) != 0)
        return *reader = (struct reader){SPAN(""), .failed = true};
    reader->rest = (struct span){(const char *)at + size, end - at - size};
    return (struct reader){{(const char *)at, size}};
}

int der_peek(const struct reader *reader)
{
    return reader->rest.size ? (unsigned char)reader->rest.data[0] : -1;
}
