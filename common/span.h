/* A view of bytes that someone else owns. It need not end in NUL. */
#pragma once

#include <stdbool.h>
#include <string.h>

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

static inline bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_is(struct span span, const char *string)
{
    return span_equal(span, span_of(string));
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
