/* Memory that is released all at once. All zeroes is an empty arena. */
#pragma once

#include "common/error.h"
#include "common/memory.h"
#include "common/span.h"

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t room;
    size_t size; /* of all its blocks */
    /* Once it is large, it takes huge pages, which are quicker both to fill and to read about in.
     */
    bool may_be_huge;
};

void *arena_allocate(struct arena *arena, size_t count, size_t size) /* zeroed */
    __attribute__((returns_nonnull));
#define arena_new(arena, type, count) ((type *)arena_allocate(arena, count, sizeof(type)))

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size);

/* These return NUL-terminated copies. */
char *arena_span(struct arena *arena, struct span bytes);
char *arena_string(struct arena *arena, const char *string);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* The pieces of `text` that are not empty. */
struct string_list split_words(struct arena *arena, const char *text, const char *separators);

/* Leaves the arena empty and usable. */
void arena_free(struct arena *arena);
#define cleanup_arena CLEANUP(arena_free)
