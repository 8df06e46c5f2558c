/* As much of ASN.1's distinguished encoding as certificates need. */
#pragma once

#include "common/buffer.h"

enum der_tag {
    DER_BOOLEAN = 0x01,
    DER_INTEGER = 0x02,
    DER_BITS = 0x03,
    DER_OCTETS = 0x04,
    DER_OID = 0x06,
    DER_UTF8 = 0x0C,
    DER_UTC_TIME = 0x17,
    DER_GENERALIZED_TIME = 0x18,
    DER_CONSTRUCTED = 0x20,
    DER_SEQUENCE = 0x30,
    DER_SET = 0x31,
    DER_CONTEXT = 0x80,  /* plus a number */
    DER_EXPLICIT = 0xA0, /* plus a number */
};

/* Makes all from `start` on the contents of one element. They must be under 64 KB. */
void der_wrap(struct buffer *out, size_t start, int tag);
void der_add(struct buffer *out, int tag, struct span contents);
/* `magnitude` is big endian, and not empty. */
void der_add_unsigned(struct buffer *out, struct span magnitude);

/* As PEM, with a label such as "CERTIFICATE". */
void der_add_pem(struct buffer *out, const char *label, struct span der);

/* The contents of the next element, which must have that tag. Fails as the other readers do. */
struct reader der_enter(struct reader *reader, int tag);
/* The next element's tag, or -1. */
int der_peek(const struct reader *reader);
