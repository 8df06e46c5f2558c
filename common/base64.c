#include "common/base64.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_add(struct buffer *out, struct span bytes)
{
    char *next = buffer_reserve(out, (bytes.size + 2) / 3 * 4);
    for (size_t done = 0; done < bytes.size; done += 3) {
        size_t left = bytes.size - done;
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < left ? (unsigned char)bytes.data[done + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *next++ = i <= left ? digits[group >> (18 - 6 * i) & 63] : '=';
    }
    buffer_resize(out, next - out->data);
}

enum {
    INVALID = -1,
    SKIPPED = -2,
    PADDING = -3,
};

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
