/* What qsort, bsearch and tsearch need to be told about strings and ids. */
#pragma once

#include <search.h>
#include <stdint.h>
#include <string.h>

#include "common/memory.h"

/* For items that are a `const char *`, or start with one. */
static inline int order_strings_at(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

/* For items that are an `int64_t`, or start with one. */
static inline int order_ids_at(const void *first, const void *second)
{
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

/* For a tree whose keys are the strings themselves. */
static inline int order_strings(const void *first, const void *second)
{
    return strcmp(first, second);
}

static inline void sort_strings(string_vec *strings)
{
    if (strings->count)
        qsort(strings->items, strings->count, sizeof *strings->items, order_strings_at);
}

static inline void leave_key(void *key)
{
    (void)key;
}

/* Frees a tree whose keys belong to something else, such as an arena. */
static inline void tree_forget(void *root)
{
    tdestroy(root, leave_key);
}
