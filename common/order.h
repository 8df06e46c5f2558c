/* Sorting and searching, and what qsort, bsearch and tsearch need to be told. */
#pragma once

#include <search.h>
#include <stdint.h>
#include <string.h>

#include "common/memory.h"

/* Negative, zero or positive, as a comparison for qsort gives. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* In a sorted array of `count`: the least `index` for which `is_before` is false, or `count`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `index` is a declarator
#define LOWER_BOUND(index, count, is_before)          \
    ({                                                \
        size_t low_ = 0;                              \
        for (size_t high_ = (count); low_ < high_;) { \
            size_t index = low_ + (high_ - low_) / 2; \
            if (is_before)                            \
                low_ = index + 1;                     \
            else                                      \
                high_ = index;                        \
        }                                             \
        low_;                                         \
    })
// NOLINTEND(bugprone-macro-parentheses)

/* For items that are a `const char *`, or start with one. */
static inline int order_strings_at(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

/* For items that are an `int64_t`, or start with one. */
static inline int order_ids_at(const void *first, const void *second)
{
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return ORDER(a, b);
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
