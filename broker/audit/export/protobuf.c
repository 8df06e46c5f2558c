#include "broker/audit/export/protobuf.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

enum {
    MAX_VARINT_BYTES = 10
};

static size_t spell_varint(char out[MAX_VARINT_BYTES], uint64_t number)
{
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        out[size++] = (char)(number | 0x80);
    out[size] = (char)number;
    return size + 1;
}

/* `number` is the value of a varint, or the size of what follows. */
static void add_head(struct buffer *out, int field, enum wire_type type, uint64_t number)
{
    char *room = buffer_reserve(out, 2 * MAX_VARINT_BYTES);
    size_t size = spell_varint(room, (uint64_t)field << 3 | type);
    if (type != WIRE_FIXED64)
        size += spell_varint(room + size, number);
    buffer_resize(out, out->size + size);
}

void protobuf_add_number(struct buffer *out, int field, uint64_t number)
{
    add_head(out, field, WIRE_VARINT, number);
}

void protobuf_add_fixed64(struct buffer *out, int field, uint64_t number)
{
    add_head(out, field, WIRE_FIXED64, 0);
    buffer_put_int(out, (int64_t)number);
}

void protobuf_add_bytes(struct buffer *out, int field, struct span bytes)
{
    add_head(out, field, WIRE_BYTES, bytes.size);
    buffer_add(out, bytes.data, bytes.size);
}

/* It leaves one byte for the size, which is enough for most. */
size_t protobuf_begin(struct buffer *out, int field)
{
    add_head(out, field, WIRE_BYTES, 0);
    return out->size;
}

void protobuf_end(struct buffer *out, size_t start)
{
    char spelt[MAX_VARINT_BYTES];
    size_t size = out->size - start, extra = spell_varint(spelt, size) - 1;
    if (extra) {
        buffer_reserve(out, extra);
        memmove(out->data + start + extra, out->data + start, size);
        buffer_resize(out, out->size + extra);
    }
    memcpy(out->data + start - 1, spelt, extra + 1);
}

static bool take_varint(struct span *rest, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < rest->size && i < MAX_VARINT_BYTES; i++) {
        *number |= (uint64_t)(rest->data[i] & 0x7F) << 7 * i;
        if (!(rest->data[i] & 0x80)) {
            *rest = span_after(*rest, i + 1);
            return true;
        }
    }
    return false;
}

static bool take_value(struct span *rest, uint64_t type, struct protobuf_field *value)
{
    if (type == WIRE_VARINT)
        return take_varint(rest, &value->number);
    uint64_t size = type == WIRE_FIXED64 ? 8 : 4;
    bool has_size = type == WIRE_BYTES ? take_varint(rest, &size)
                                       : type == WIRE_FIXED64 || type == WIRE_FIXED32;
    if (!has_size || size > rest->size)
        return false;
    value->bytes = (struct span){rest->data, size};
    *rest = span_after(*rest, size);
    return true;
}

bool protobuf_find(struct span message, int field, struct protobuf_field *found)
{
    *found = (struct protobuf_field){.bytes = SPAN("")};
    while (message.size) {
        struct protobuf_field value = {.bytes = SPAN("")};
        uint64_t tag;
        if (!take_varint(&message, &tag) || tag >> 3 == 0 || !take_value(&message, tag & 7, &value))
            return false;
        if (tag >> 3 == (uint64_t)field)
            *found = value;
    }
    return true;
}
