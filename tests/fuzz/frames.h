/* Turns a fuzzer's bytes into messages and texts, most of which are nearly right. */
#pragma once

#include "common/messages/protocol.h"

static inline uint8_t next_byte(struct span *input)
{
    return input->size ? (input->size--, (uint8_t)*input->data++) : 0;
}

static inline struct span next_bytes(struct span *input, size_t most)
{
    struct span bytes = {input->data, most < input->size ? most : input->size};
    *input = (struct span){input->data + bytes.size, input->size - bytes.size};
    return bytes;
}

/* `shape` has a letter for each field: `n` for a small number, `N` for a larger one, `s` for a
 * string, and `*` for many bytes. NULL is for any bytes at all. */
static inline void next_payload(struct span *input, const char *shape, struct buffer *out)
{
    if (!shape) {
        struct span raw = next_bytes(input, next_byte(input));
        buffer_add(out, raw.data, raw.size);
    }
    for (; shape && *shape; shape++) {
        int8_t small = (int8_t)next_byte(input);
        if (*shape == 'n' || *shape == 'N')
            buffer_put_int(out, *shape == 'n' ? small % 16 : small * 1024);
        else if (*shape == 's')
            buffer_put_bytes(out, next_bytes(input, small & 31));
        else
            buffer_printf(out, "%*s", small * small * 8, "");
    }
}

/* As fields for a `struct reader`. Each is one of `words`, a small number, any string or a byte. */
static inline void next_fields(struct span *input, const char *const *words, size_t count,
                               struct buffer *out)
{
    while (input->size) {
        uint8_t choice = next_byte(input);
        if (choice < 112)
            buffer_put_int(out, choice % 7 - 1);
        else if (choice < 208)
            buffer_put_string(out, words[choice % count]);
        else if (choice < 248)
            buffer_put_bytes(out, next_bytes(input, choice - 208));
        else
            buffer_add_char(out, (char)next_byte(input));
    }
}

/* As text in which high bytes stand for whole phrases, if there are any, so that a run gets far
 * with no corpus. */
static inline void add_phrases(struct buffer *out, struct span input, const char *const *phrases,
                               size_t count)
{
    while (input.size) {
        uint8_t byte = next_byte(&input);
        if (byte < 0x80 || !count)
            buffer_add_char(out, (char)byte);
        else if (byte == 0xFF)
            buffer_add_char(out, (char)next_byte(&input));
        else
            buffer_add_string(out, phrases[byte % count]);
    }
}
