/* The wire format of Protocol Buffers, as far as OTLP needs it. */
#pragma once

#include "common/buffer.h"

void protobuf_add_number(struct buffer *out, int field, uint64_t number);
void protobuf_add_fixed64(struct buffer *out, int field, uint64_t number);
void protobuf_add_bytes(struct buffer *out, int field, struct span bytes);

/* What is added between these two is the field's message. Pass the first's result to the second. */
size_t protobuf_begin(struct buffer *out, int field);
void protobuf_end(struct buffer *out, size_t start);

struct protobuf_field {
    uint64_t number;   /* of a varint */
    struct span bytes; /* of a string or message */
};

/* Sets the value that `field` has last in the message, or zeroes. False if that is malformed. */
bool protobuf_find(struct span message, int field, struct protobuf_field *found) MUST_CHECK;
