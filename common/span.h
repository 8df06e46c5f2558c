/* A view of bytes that someone else owns. It need not end in NUL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

struct span {
    const char *data;
    size_t size;
};

struct string_list {
    const char **items;
    size_t count;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})
/* For "%.*s". */
#define SPAN_ARG(span) (int)(span).size, (span).data

static inline struct span span_of(const char *string)
{
    return (struct span){string, strlen(string)};
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){start, end - start};
}

static inline const char *span_end(struct span span)
{
    return span.data + span.size;
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_is(struct span span, const char *string)
{
    return span_equal(span, span_of(string));
}

static inline bool span_is_in_any_case(struct span span, const char *string)
{
    return span.size == strlen(string) &&
           (!span.size || !strncasecmp(span.data, string, span.size));
}

/* `list` ends with NULL. */
static inline bool span_is_among(struct span span, const char *const *list)
{
    while (*list && !span_is(span, *list))
        list++;
    return *list;
}

/* Where `part` first stands in `text`, or NULL. An empty one stands nowhere. */
static inline const char *span_find(struct span text, struct span part)
{
    return text.size && part.size ? memmem(text.data, text.size, part.data, part.size) : NULL;
}

static inline bool span_has(struct span text, const char *part)
{
    return span_find(text, span_of(part));
}

static inline int span_compare(struct span a, struct span b)
{
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool starts_in_any_case(const char *string, const char *prefix)
{
    return strncasecmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool string_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* `list` ends with NULL. */
static inline bool string_is_among(const char *string, const char *const *list)
{
    while (*list && !string_equal(string, *list))
        list++;
    return *list;
}

static inline bool list_contains(const struct string_list *list, const char *string)
{
    for (size_t i = 0; i < list->count; i++)
        if (string_equal(list->items[i], string))
            return true;
    return false;
}

/* All but the first `count` bytes, which it must have. */
static inline struct span span_after(struct span span, size_t count)
{
    return (struct span){span.data + count, span.size - count};
}

/* Moves `*rest` past `prefix`, if it starts with that. */
static inline bool span_skip(struct span *rest, const char *prefix)
{
    size_t size = strlen(prefix);
    if (rest->size < size || memcmp(rest->data, prefix, size) != 0)
        return false;
    *rest = span_after(*rest, size);
    return true;
}

/* Moves `*rest` past its first `separator`, and sets `*before` to what came before that. If there
 * is none, it takes all of `*rest` and returns false. */
static inline bool span_cut(struct span *rest, char separator, struct span *before)
{
    const char *found = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    *before = (struct span){rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = span_after(*rest, before->size + (found != NULL));
    return found;
}

/* Of a decimal or hexadecimal digit, or else -1. */
static inline int digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/* False unless it is digits alone, with no sign, space or overflow. */
static inline bool span_to_number(struct span digits, int base, int64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < digits.size; i++) {
        int digit = digit_value(digits.data[i]);
        if (digit < 0 || digit >= base || *number > (INT64_MAX - digit) / base)
            return false;
        *number = *number * base + digit;
    }
    return digits.size > 0;
}
