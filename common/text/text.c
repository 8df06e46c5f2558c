#include "common/text/text.h"

#include <ctype.h>
#include <sys/param.h>

enum {
    STRAY_BYTE_BASE = 0xEF00
};

size_t utf8_decode(struct span bytes, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes.size == 0)
        return 0;
    const unsigned char *in = (const unsigned char *)bytes.data;
    *code_point = in[0];
    if (in[0] < 0x80)
        return 1;

    size_t length = __builtin_clz(~((uint32_t)in[0] << 24));
    if (length < 2 || length > 4 || length > bytes.size)
        return 0;
    uint32_t decoded = in[0] & (0x7F >> length);
    for (size_t i = 1; i < length; i++) {
        if ((in[i] & 0xC0) != 0x80)
            return 0;
        decoded = decoded << 6 | (in[i] & 0x3F);
    }
    if (decoded < smallest[length] || decoded > 0x10FFFF || (decoded & ~0x7FFU) == 0xD800)
        return 0;
    *code_point = decoded;
    return length;
}

void utf8_add(struct buffer *out, uint32_t code_point)
{
    static const unsigned char lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    int following = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    buffer_add_char(out, lead[following] | code_point >> 6 * following);
    while (following--)
        buffer_add_char(out, 0x80 | (code_point >> 6 * following & 0x3F));
}

bool stands_for_stray_byte(uint32_t code_point)
{
    return code_point >= STRAY_BYTE_BASE + 0x80 && code_point <= STRAY_BYTE_BASE + 0xFF;
}

size_t utf8_count(struct span utf8)
{
    size_t count = 0;
    for (size_t i = 0; i < utf8.size; i++)
        count += (utf8.data[i] & 0xC0) != 0x80;
    return count;
}

struct span utf8_prefix(struct span text, size_t most)
{
    for (size_t back = 0; back < 4 && back <= most && most < text.size; back++) {
        if ((text.data[most - back] & 0xC0) != 0x80)
            return (struct span){text.data, most - back};
    }
    return (struct span){text.data, MIN(text.size, most)};
}

bool is_white_space(uint32_t c)
{
    return (c >= '\t' && c <= '\r') || c == ' ' || c == 0x85 || c == 0xA0 || c == 0x1680 ||
           (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F ||
           c == 0x205F || c == 0x3000;
}

bool is_http_token(struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = text.data[i];
        if (!isalnum(c) && c != '-' && !(c && strchr("!#$%&'*+.^_`|~", c)))
            return false;
    }
    return text.size > 0;
}

char *text_recased(struct arena *arena, const char *text, int (*convert)(int))
{
    char *copy = arena_string(arena, text);
    for (char *c = copy; *c; c++)
        *c = (char)convert((unsigned char)*c);
    return copy;
}

bool text_is_ascii(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

bool is_printable(uint32_t c)
{
    bool control = c < 0x20 || (c >= 0x7F && c < 0xA0);
    bool redirects = c == 0x061C || c == 0x200E || c == 0x200F || (c >= 0x2028 && c <= 0x202E) ||
                     (c >= 0x2066 && c <= 0x2069);
    return !control && !redirects && !stands_for_stray_byte(c);
}

static bool stands_for_itself(uint32_t code_point)
{
    return !stands_for_stray_byte(code_point);
}

/* Moves `rest` past its leading characters that `accept` takes, and returns those. */
static struct span take_while(struct span *rest, bool (*accept)(uint32_t))
{
    struct span run = {rest->data, 0};
    uint32_t code_point;
    for (size_t length; (length = utf8_decode(*rest, &code_point)) && accept(code_point);) {
        *rest = span_after(*rest, length);
        run.size += length;
    }
    return run;
}

static unsigned char take_byte(struct span *rest)
{
    rest->size--;
    return *rest->data++;
}

const char *text_from_bytes(struct arena *arena, const char *bytes)
{
    struct span rest = span_of(bytes);
    struct span run = take_while(&rest, stands_for_itself);
    if (rest.size == 0)
        return bytes;

    cleanup_buffer struct buffer text = {0};
    buffer_add(&text, run.data, run.size);
    while (rest.size) {
        utf8_add(&text, STRAY_BYTE_BASE + take_byte(&rest));
        run = take_while(&rest, stands_for_itself);
        buffer_add(&text, run.data, run.size);
    }
    return arena_span(arena, buffer_span(&text));
}

void text_add_as_bytes(struct buffer *out, struct span text)
{
    while (text.size) {
        struct span run = take_while(&text, stands_for_itself);
        buffer_add(out, run.data, run.size);
        uint32_t code_point;
        size_t length = utf8_decode(text, &code_point);
        if (length)
            buffer_add_char(out, (char)(code_point - STRAY_BYTE_BASE));
        else if (text.size)
            buffer_add_char(out, (char)take_byte(&text));
        text = span_after(text, length);
    }
}

static void add_escape(struct buffer *out, unsigned char byte)
{
    if (byte == '\n' || byte == '\t') {
        buffer_add_string(out, byte == '\n' ? "\\n" : "\\t");
    } else {
        buffer_add_string(out, "\\x");
        text_add_hex(out, &byte, 1);
    }
}

void text_add_printable(struct buffer *out, struct span bytes, enum newlines newlines)
{
    for (;;) {
        struct span run = take_while(&bytes, is_printable);
        buffer_add(out, run.data, run.size);
        if (bytes.size == 0)
            return;
        unsigned char byte = take_byte(&bytes);
        if (newlines == KEEP_NEWLINES && (byte == '\n' || byte == '\t'))
            buffer_add_char(out, byte);
        else
            add_escape(out, byte);
    }
}

static bool is_bare(uint32_t c)
{
    return c < 0x80 ? c && (isalnum(c) || strchr("%+,-./:=@_", c)) : is_printable(c);
}

static bool fits_single_quotes(uint32_t c)
{
    return c != '\'' && is_printable(c);
}

static bool fits_dollar_quotes(uint32_t c)
{
    return c != '\\' && fits_single_quotes(c);
}

static bool consists_of(struct span bytes, bool (*accept)(uint32_t))
{
    take_while(&bytes, accept);
    return bytes.size == 0;
}

void text_add_shell_word(struct buffer *out, const char *word)
{
    struct span rest = span_of(word);
    if (rest.size && consists_of(rest, is_bare)) {
        buffer_add(out, rest.data, rest.size);
        return;
    }
    bool plain = consists_of(rest, is_printable);
    buffer_add_string(out, plain ? "'" : "$'");
    for (;;) {
        struct span run = take_while(&rest, plain ? fits_single_quotes : fits_dollar_quotes);
        buffer_add(out, run.data, run.size);
        if (rest.size == 0)
            break;
        unsigned char byte = take_byte(&rest);
        if (plain)
            buffer_add_string(out, "'\\''");
        else if (byte == '\'' || byte == '\\')
            buffer_printf(out, "\\%c", byte);
        else
            add_escape(out, byte);
    }
    buffer_add_char(out, '\'');
}

void text_add_duration(struct buffer *out, int64_t seconds)
{
    if (seconds >= 3600)
        buffer_printf(out, "%lldh ", (long long)seconds / 3600);
    if (seconds >= 60)
        buffer_printf(out, "%lldm ", (long long)seconds / 60 % 60);
    buffer_printf(out, "%llds", (long long)seconds % 60);
}

void text_add_hex(struct buffer *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (const unsigned char *byte = bytes; size--; byte++)
        buffer_add(out, (char[]){digits[*byte >> 4], digits[*byte & 15]}, 2);
}

enum {
    LONGEST_SUGGESTION = 63
};

/* Counts insertions, deletions, substitutions and swaps of neighbours, ignoring case. */
static size_t edit_distance(struct span a, struct span b)
{
    unsigned char cost[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1];
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = strncasecmp(&a.data[i - 1], &b.data[j - 1], 1) != 0;
            int best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a.size][b.size];
}

void suggestion_offer(struct suggestion *suggestion, struct span candidate)
{
    size_t longer = MAX(suggestion->word.size, candidate.size);
    if (longer > LONGEST_SUGGESTION)
        return;
    size_t distance = edit_distance(suggestion->word, candidate);
    if (distance <= (longer + 2) / 3 && (!suggestion->best.size || distance < suggestion->distance))
        *suggestion = (struct suggestion){suggestion->word, candidate, distance};
}
