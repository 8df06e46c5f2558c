/* Finds `url(`, `@import` and `image-set(`, under the escapes of CSS, HTML and Markdown at once. */
#include "mcp-proxy/sanitize/pass.h"

/* Anything but ASCII becomes a `?`. */
static char take_number(struct span *rest, int base, size_t most_digits)
{
    int value = 0;
    for (int digit; most_digits-- && rest->size; *rest = span_after(*rest, 1)) {
        if ((digit = digit_value(rest->data[0])) < 0 || digit >= base)
            break;
        value = value < 0x80 ? value * base + digit : value;
    }
    return (char)(value < 0x80 ? value : '?');
}

/* The next character, with a character reference undone. There must be one. */
static char take_character(struct span *rest)
{
    static const struct {
        const char *name;
        char c;
    } named[] = {
        {"&lpar;", '('}, {"&commat;", '@'}, {"&bsol;", '\\'}, {"&Tab;", ' '}, {"&NewLine;", ' '}};
    char c = rest->data[0];
    if (c == '&' && span_skip(rest, "&#")) {
        c = take_number(rest, span_skip(rest, "x") || span_skip(rest, "X") ? 16 : 10, SIZE_MAX);
        span_skip(rest, ";");
        return c;
    }
    for (size_t i = 0; c == '&' && i < COUNT_OF(named); i++)
        if (span_skip(rest, named[i].name))
            return named[i].c;
    *rest = span_after(*rest, 1);
    return c;
}

static char peek_character(struct span rest)
{
    return (char)(rest.size ? take_character(&rest) : 0);
}

/* The same, with an escape of CSS undone too. Markdown halves a run of backslashes. */
static char take_unescaped(struct span *rest)
{
    char c = take_character(rest);
    if (c != '\\')
        return c;
    while (c == '\\' && rest->size)
        c = take_character(rest);
    int value = digit_value(c);
    if (value < 0)
        return c;
    for (int digits = 1; digits < 6 && digit_value(peek_character(*rest)) >= 0; digits++)
        value = value * 16 + digit_value(take_character(rest));
    while (is_one_of(peek_character(*rest), " \t\r\n\f>"))
        take_character(rest);
    return (char)(value < 0x80 ? value : '?');
}

/* `recent` has the last eight characters, the latest in its lowest byte. */
static bool ends_in(uint64_t recent, const char *word)
{
    for (size_t i = strlen(word); i-- > 0; recent >>= 8)
        if ((char)recent != word[i])
            return false;
    return true;
}

static bool import_loads(struct pass *pass, struct span rest)
{
    struct span next = rest;
    while (next.size && is_one_of(next.data[0], " \t\r\n\f>"))
        next = span_after(next, 1);
    return url_loads(pass, rest, URL_IN_CSS) || begins_with(next, "/*");
}

const char *css_last_load(struct pass *pass, struct span css)
{
    const char *last = NULL;
    for (uint64_t recent = 0; css.size;) {
        const char *at = css.data;
        char c = lower_case(take_unescaped(&css));
        recent = recent << 8 | (uint8_t)c;
        if (c != '(' && c != 't')
            continue;
        /* The strings of an image-set can come from variables that are set anywhere. */
        if (ends_in(recent, "age-set(") ||
            (ends_in(recent, "@import") && import_loads(pass, css)) ||
            (ends_in(recent, "url(") && !ends_in(recent, "_url(") &&
             url_loads(pass, css, URL_IN_CSS)))
            last = at;
    }
    return last;
}
