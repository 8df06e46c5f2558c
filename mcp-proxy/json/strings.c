#include "mcp-proxy/json/strings.h"

#include <ctype.h>
#include <endian.h>

#include "common/text/text.h"

/* Most of a large message is one string, so these are read 16 bytes at a time. */
typedef unsigned char block __attribute__((vector_size(16)));
typedef uint64_t halves __attribute__((vector_size(16)));

static block block_at(const char *at)
{
    block bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

static bool any(halves marks)
{
    return marks[0] | marks[1];
}

const char *find_special(const char *at, const char *end, bool *non_ascii)
{
    block seen = {0};
    for (; end - at >= (ptrdiff_t)sizeof(block); at += sizeof(block)) {
        block bytes = block_at(at);
        halves marks = (halves)((bytes == '"') | (bytes == '\\') | (bytes < ' '));
        seen |= bytes;
        if (any(marks)) {
            *non_ascii |= any((halves)(seen & 0x80));
            return marks[0] ? at + __builtin_ctzll(le64toh(marks[0])) / 8
                            : at + 8 + __builtin_ctzll(le64toh(marks[1])) / 8;
        }
    }
    *non_ascii |= any((halves)(seen & 0x80));
    for (; at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' '; at++)
        *non_ascii |= (unsigned char)*at >= 0x80;
    return at;
}

static const char escaped[] = "\b\f\n\r\t\"\\", escape_letters[] = "bfnrt\"\\";

static uint32_t code_unit(const char *escape)
{
    int64_t unit;
    span_to_number((struct span){escape + 2, 4}, 16, &unit);
    return unit;
}

/* Returns what follows the \u escape at `at`, or the pair of them. */
static const char *add_code_point(struct buffer *out, const char *at, const char *end)
{
    uint32_t code = code_unit(at);
    at += 6;
    if ((code & 0xFC00) == 0xD800 && end - at >= 6 && at[0] == '\\' && at[1] == 'u' &&
        (code_unit(at) & 0xFC00) == 0xDC00) {
        code = 0x10000 + ((code & 0x3FF) << 10 | (code_unit(at) & 0x3FF));
        at += 6;
    }
    utf8_add(out, code);
    return at;
}

static char unescape(char letter)
{
    switch (letter) {
    case 'b':
        return '\b';
    case 'f':
        return '\f';
    case 'n':
        return '\n';
    case 'r':
        return '\r';
    case 't':
        return '\t';
    default:
        return letter;
    }
}

struct span unquote(struct span quoted, struct buffer *scratch)
{
    const char *at = quoted.data + 1, *end = quoted.data + quoted.size - 1;
    const char *escape = memchr(at, '\\', end - at);
    if (!escape)
        return (struct span){at, end - at};

    /* No escape is shorter than what it stands for, so this room is never outgrown. */
    buffer_resize(scratch, 0);
    char *next = buffer_reserve(scratch, quoted.size);
    for (; escape; escape = memchr(at, '\\', end - at)) {
        next = mempcpy(next, at, escape - at);
        if (escape[1] == 'u') {
            buffer_resize(scratch, next - scratch->data);
            at = add_code_point(scratch, escape, end);
            next = scratch->data + scratch->size;
        } else {
            *next++ = unescape(escape[1]);
            at = escape + 2;
        }
    }
    next = mempcpy(next, at, end - at);
    buffer_resize(scratch, next - scratch->data);
    return buffer_span(scratch);
}

bool starts_with_surrogate(struct span bytes)
{
    return span_skip(&bytes, "\xED") && bytes.size >= 2 && (bytes.data[0] & 0xE0) == 0xA0 &&
           (bytes.data[1] & 0xC0) == 0x80;
}

static void add_with_surrogates(struct buffer *out, const char *at, const char *end)
{
    for (const char *lead; (lead = memchr(at, 0xED, end - at));) {
        bool lone = starts_with_surrogate(span_between(lead, end));
        buffer_add(out, at, lead - at + !lone);
        if (lone)
            buffer_printf(out, "\\ud%03x", (lead[1] & 0x3F) << 6 | (lead[2] & 0x3F));
        at = lead + (lone ? 3 : 1);
    }
    buffer_add(out, at, end - at);
}

void add_quoted(struct buffer *out, struct span bytes)
{
    buffer_reserve(out, bytes.size + 2);
    buffer_add_char(out, '"');
    for (const char *at = bytes.size ? bytes.data : "", *end = at + bytes.size; at < end; at++) {
        bool non_ascii = false;
        const char *special = find_special(at, end, &non_ascii);
        if (non_ascii)
            add_with_surrogates(out, at, special);
        else
            buffer_add(out, at, special - at);
        if ((at = special) == end)
            break;
        const char *known = *at ? strchr(escaped, *at) : NULL;
        if (known)
            buffer_add(out, (char[]){'\\', escape_letters[known - escaped]}, 2);
        else
            buffer_printf(out, "\\u%04x", *at);
    }
    buffer_add_char(out, '"');
}

bool span_is_utf8(struct span bytes)
{
    while (bytes.size) {
        uint32_t code;
        size_t size = sizeof(block);
        if (bytes.size < size || any((halves)(block_at(bytes.data) & 0x80)))
            size = bytes.data[0] & 0x80 ? utf8_decode(bytes, &code) : 1;
        if (!size)
            return false;
        bytes = span_after(bytes, size);
    }
    return true;
}

bool span_is_base64(struct span bytes)
{
    for (; bytes.size >= sizeof(block); bytes = span_after(bytes, sizeof(block))) {
        block c = block_at(bytes.data);
        /* The slash comes just before the digits. */
        if (any(~(halves)(((c | 0x20) - 'a' < 26) | (c - '/' < 11) | (c == '+') | (c == '='))))
            return false;
    }
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char c = bytes.data[i];
        if (!isalnum(c) && c != '+' && c != '/' && c != '=')
            return false;
    }
    return true;
}
