#include "common/text/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static inline char *add_group(char *next, const unsigned char bytes[3])
{
    uint32_t group = bytes[0] << 16 | bytes[1] << 8 | bytes[2];
    next[0] = digits[group >> 18];
    next[1] = digits[group >> 12 & 63];
    next[2] = digits[group >> 6 & 63];
    next[3] = digits[group & 63];
    return next + 4;
}

void base64_add(struct buffer *out, struct span bytes)
{
    char *next = buffer_reserve(out, (bytes.size + 2) / 3 * 4);
    size_t left = bytes.size % 3, whole = bytes.size - left;
    for (size_t done = 0; done < whole; done += 3)
        next = add_group(next, (const unsigned char *)bytes.data + done);
    if (left) {
        unsigned char last[3] = {0};
        next = add_group(next, memcpy(last, bytes.data + whole, left));
        memset(next - (3 - left), '=', 3 - left);
    }
    buffer_resize(out, next - out->data);
}

enum {
    INVALID = -1,
    SKIPPED = -2,
    PADDING = -3,
};

/* Decodes the groups of four digits that `text` starts with, and returns the end of the output. */
static char *add_plain_groups(char *next, struct span *text, const int8_t values[256])
{
    const unsigned char *at = (const unsigned char *)text->data;
    size_t done = 0;
    for (; text->size - done >= 4; done += 4) {
        int32_t group = values[at[done]] * (1 << 18) | values[at[done + 1]] * (1 << 12) |
                        values[at[done + 2]] * (1 << 6) | values[at[done + 3]];
        if (group < 0)
            break;
        *next++ = (char)(group >> 16);
        *next++ = (char)(group >> 8);
        *next++ = (char)group;
    }
    if (done)
        *text = span_after(*text, done);
    return next;
}

bool base64_decode(struct buffer *out, struct span text)
{
    int8_t values[256];
    memset(values, INVALID, sizeof values);
    for (int8_t i = 0; i < 64; i++)
        values[(unsigned char)digits[i]] = i;
    values['-'] = values['+'];
    values['_'] = values['/'];
    values[' '] = values['\t'] = values['\r'] = values['\n'] = SKIPPED;
    values['='] = PADDING;

    char *next = buffer_reserve(out, text.size / 4 * 3 + 2);
    next = add_plain_groups(next, &text, values);
    uint32_t group = 0;
    int bits = 0;
    bool padded = false, valid = true;
    for (size_t i = 0; valid && i < text.size; i++) {
        int8_t value = values[(unsigned char)text.data[i]];
        padded |= value == PADDING;
        valid = value < 0 ? value != INVALID : !padded;
        if (value < 0)
            continue;
        group = group << 6 | value;
        if ((bits += 6) >= 8)
            *next++ = (char)(group >> (bits -= 8));
    }
    buffer_resize(out, next - out->data);
    return valid && bits < 6;
}
