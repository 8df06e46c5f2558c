#include "policy-lang/syntax/lexer.h"

#include "common/text/text.h"
#include "policy-lang/syntax/syntax.h"

static const char *source_end(const struct lexer *lexer)
{
    return lexer->source->text.data + lexer->source->text.size;
}

static struct place place_at(const struct lexer *lexer, const char *start, size_t size)
{
    return (struct place){lexer->source, {start, size}};
}

static void check_encoding(struct lexer *lexer)
{
    const char *at = lexer->next, *end = source_end(lexer);
    if (starts_with(at, "\xFF\xFE") || starts_with(at, "\xFE\xFF") ||
        (end - at >= 4 && !at[0] != !at[1] && !at[0] == !at[2] && !at[1] == !at[3]))
        refuse(lexer->compiler, place_at(lexer, at, 1), "the file is UTF-16\nsave it as UTF-8");
    for (;;) {
        while ((signed char)*at > 0)
            at++;
        if (at == end)
            return;
        uint32_t code_point;
        size_t size = *at ? utf8_decode((struct span){at, end - at}, &code_point) : 0;
        if (!size) {
            refuse(lexer->compiler, place_at(lexer, at, 1), "this byte is not UTF-8 text\n%s",
                   *at ? "save the file as UTF-8" : "it is a NUL; in a string, write \\0");
            return;
        }
        at += size;
    }
}

const struct policy_source *source_keep(struct compiler *compiler,
                                        const struct policy_source *source)
{
    struct span text = source->text;
    if (text.size > POLICY_MAX_SOURCE_BYTES) {
        error_set(compiler->err, "%s: a policy file is at most %d MB", source->name,
                  POLICY_MAX_SOURCE_BYTES >> 20);
        compiler->failed = true;
        text.size = 0;
    }
    span_skip(&text, BYTE_ORDER_MARK);
    struct policy_source *copy = arena_new(compiler->arena, struct policy_source, 1);
    *copy = (struct policy_source){arena_string(compiler->arena, source->name),
                                   {arena_span(compiler->arena, text), text.size}};
    return copy;
}

struct lexer lexer_start(struct compiler *compiler, const struct policy_source *source)
{
    struct lexer lexer = {compiler, source, source->text.data, 1};
    check_encoding(&lexer);
    return lexer;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool starts_name(char c)
{
    return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static size_t wide_space_size(const struct lexer *lexer, const char *at)
{
    if ((signed char)*at >= 0 || !lexer->compiler->standard)
        return 0;
    uint32_t character = 0;
    size_t size = utf8_decode((struct span){at, source_end(lexer) - at}, &character);
    return is_white_space(character) ? size : 0;
}

static void skip_blanks(struct lexer *lexer)
{
    const char *at = lexer->next;
    for (size_t size = 1; size; at += size) {
        for (; *at == ' ' || (*at >= '\t' && *at <= '\r'); at++)
            lexer->line += *at == '\n';
        size = at[0] == '/' && at[1] == '/' ? strcspn(at, "\r\n") : wide_space_size(lexer, at);
    }
    lexer->next = at;
}

static const char *advice_for(uint32_t character)
{
    switch (is_white_space(character) ? 0xA0 : character) {
    case '\'':
    case '`':
        return "\nstrings go in double quotes: \"...\"";
    case 0xAB:
    case 0xBB:
    case 0x2018 ... 0x201F:
    case 0x2033:
    case 0xFF02:
        return "\nthat is a curly quote; type a straight one: \"";
    case 0xA0:
    case 0xAD:
    case 0x200B ... 0x200F:
    case 0x202A ... 0x202E:
    case 0x2060 ... 0x2069:
    case 0xFEFF:
        return "\nthat is an unusual or invisible space; delete it or type a plain one";
    case 0x2010 ... 0x2015:
    case 0x2212:
        return "\nthat is a dash; type a hyphen: -";
    case '#':
    case '/':
        return "\ncomments start with //, and there is no division";
    case '%':
        return "\nthere is no remainder or division";
    case '&':
        return "\ndid you mean `&&`?";
    case '|':
        return "\ndid you mean `||`?";
    default:
        return "";
    }
}

static void refuse_character(struct lexer *lexer, const char *at)
{
    uint32_t character = 0;
    size_t size = utf8_decode((struct span){at, source_end(lexer) - at}, &character);
    if (character > ' ' && character < 0x7F)
        refuse(lexer->compiler, place_at(lexer, at, size), "unexpected `%c`%s", *at,
               advice_for(character));
    else
        refuse(lexer->compiler, place_at(lexer, at, size), "unexpected character U+%04X%s",
               character, advice_for(character));
}

static const char *scan_string(struct lexer *lexer, const char *start)
{
    const char *at = start + 1;
    for (; *at && *at != '"'; at++) {
        at += at[0] == '\\' && at[1];
        lexer->line += *at == '\n';
        if (*at == '\r' && lexer->compiler->standard)
            refuse(lexer->compiler, place_at(lexer, start, 1),
                   "this string has a carriage return in it, as from a CRLF line end\n"
                   "close it on its own line, and write a line break as \\n");
    }
    if (*at)
        return at + 1;
    refuse(lexer->compiler, place_at(lexer, start, 1),
           "this string has no end\nclose it with a straight quote: \"");
    return at;
}

static const char *scan_name(struct lexer *lexer, const char *start)
{
    const char *at = start + 1;
    while (starts_name(*at) || is_digit(*at))
        at++;
    if (at - start > MAX_NAME_BYTES)
        refuse(lexer->compiler, place_at(lexer, start, 1), "this name is longer than %d bytes",
               MAX_NAME_BYTES);
    return at;
}

static size_t symbol_size(const char *at)
{
    switch (*at) {
    case '&':
    case '|':
        return at[1] == at[0] ? 2 : 0;
    case ':':
        return at[1] == ':' ? 2 : 1;
    case '=':
    case '!':
    case '<':
    case '>':
        return at[1] == '=' ? 2 : 1;
    default:
        return strchr("(){}[],;.@+-*?", *at) != NULL;
    }
}

struct token lexer_next(struct lexer *lexer)
{
    skip_blanks(lexer);
    const char *start = lexer->next, *end = start;
    struct token token = {TOKEN_END, place_at(lexer, start, 0), lexer->line};
    if (!*start || lexer->compiler->failed)
        return token;

    if (starts_name(*start)) {
        token.kind = TOKEN_NAME;
        end = scan_name(lexer, start);
    } else if ((*start == '?' || *start == '$') && starts_name(start[1])) {
        token.kind = *start == '?' ? TOKEN_PARAMETER : TOKEN_FRESH;
        end = scan_name(lexer, start);
    } else if (is_digit(*start)) {
        token.kind = TOKEN_INTEGER;
        while (is_digit(*end))
            end++;
    } else if (*start == '"') {
        token.kind = TOKEN_STRING;
        end = scan_string(lexer, start);
    } else {
        token.kind = TOKEN_SYMBOL;
        end += symbol_size(start);
        if (end == start)
            refuse_character(lexer, start);
    }
    if (lexer->compiler->failed)
        token.kind = TOKEN_END;
    else
        token.place.text.size = end - start;
    lexer->next = end;
    return token;
}

/* What follows `\u{`, up to and including the brace. Returns its size, or 0 if it is malformed. */
static size_t read_code_point(const char *at, uint32_t *character)
{
    size_t size = 0, digits = 0;
    for (*character = 0; digit_value(at[size]) >= 0 || (size && at[size] == '_'); size++)
        if (at[size] != '_' && ++digits <= 6)
            *character = *character * 16 + digit_value(at[size]);
    bool scalar = *character <= 0x10FFFF && (*character < 0xD800 || *character > 0xDFFF);
    return digits && digits <= 6 && at[size] == '}' && scalar ? size + 1 : 0;
}

/* `at` follows a backslash. Returns the size of the rest of the escape, or 0 if it is none. */
static size_t read_escape(const char *at, uint32_t *character)
{
    static const char letters[] = "nrt0\\'\"", meanings[] = "\n\r\t\0\\'\"";
    const char *letter = strchr(letters, *at);
    if (letter) {
        *character = (unsigned char)meanings[letter - letters];
        return 1;
    }
    if (*at == 'x' && at[1] >= '0' && at[1] <= '7' && digit_value(at[2]) >= 0) {
        *character = digit_value(at[1]) * 16 + digit_value(at[2]);
        return 3;
    }
    size_t size = starts_with(at, "u{") ? read_code_point(at + 2, character) : 0;
    return size ? size + 2 : 0;
}

/* The size of the wildcard at `at`, or 0. In Cedar, a star's code is one too. */
static size_t wildcard_size(const char *at)
{
    uint32_t character = 0;
    size_t size = *at == '\\' ? read_escape(at + 1, &character) : 0;
    return size && character == '*' ? size + 1 : *at == '*';
}

/* As read_escape, but any byte has a code, and a backslash that starts no escape is itself. */
static size_t read_loose_escape(const char *at, uint32_t *character)
{
    size_t size = read_escape(at, character);
    if (size)
        return size;
    if (*at != 'x' || digit_value(at[1]) < 0) {
        *character = '\\';
        return 0;
    }
    for (*character = 0, size = 1; size < 3 && digit_value(at[size]) >= 0; size++)
        *character = *character * 16 + digit_value(at[size]);
    return size;
}

enum reading {
    AS_TEXT,
    AS_LOOSE_TEXT,
    AS_GLOB,
};

/* Decodes from `*at` to the end of the string token, or in a glob to the next wildcard. */
static struct span decode(struct compiler *compiler, struct token token, const char **at,
                          enum reading reading)
{
    bool glob = reading == AS_GLOB, loose = reading == AS_LOOSE_TEXT;
    const char *start = *at, *stops = glob ? "\"\\*" : "\"\\";
    *at += strcspn(*at, stops);
    if (**at != '\\')
        return (struct span){start, *at - start};

    cleanup_buffer struct buffer text = {0};
    buffer_add(&text, start, *at - start);
    while (**at == '\\' && !(glob && wildcard_size(*at))) {
        uint32_t character = '*';
        size_t size = glob && (*at)[1] == '*' ? 1
                      : loose                 ? read_loose_escape(*at + 1, &character)
                                              : read_escape(*at + 1, &character);
        if (size || loose)
            utf8_add(&text, character);
        else
            refuse(compiler, place_within(token.place, (struct span){*at, 2}),
                   "unknown escape\nwrite \\\\ for a backslash");
        start = *at + 1 + size;
        *at = start + strcspn(start, stops);
        buffer_add(&text, start, *at - start);
    }
    return (struct span){arena_span(compiler->arena, buffer_span(&text)), text.size};
}

struct span token_string(struct compiler *compiler, struct token token)
{
    const char *at = token.place.text.data + 1;
    return token.kind == TOKEN_STRING ? decode(compiler, token, &at, AS_TEXT) : SPAN("");
}

struct span token_loose_string(struct compiler *compiler, struct token token)
{
    const char *at = token.place.text.data + 1;
    return token.kind == TOKEN_STRING ? decode(compiler, token, &at, AS_LOOSE_TEXT) : SPAN("");
}

struct spans token_glob(struct compiler *compiler, struct token token)
{
    struct span text = token.place.text;
    size_t most = 1, count = 0;
    for (size_t i = 0; i < text.size; i++)
        most += text.data[i] == '*' || text.data[i] == '\\';
    struct span *parts = arena_new(compiler->arena, struct span, most);
    if (token.kind != TOKEN_STRING)
        return (struct spans){parts, 1};
    const char *at = text.data;
    for (size_t skipped = 1; skipped; skipped = wildcard_size(at)) {
        at += skipped;
        parts[count++] = decode(compiler, token, &at, AS_GLOB);
    }
    return (struct spans){parts, count};
}
