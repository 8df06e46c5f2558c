#include "common/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>

#include "common/buffer.h"

#ifdef __SANITIZE_ADDRESS__
enum {
    BLOCK_SIZE = 0
}; /* a block for each allocation, so that overruns are seen */
#else
enum {
    BLOCK_SIZE = 8192
};
#endif

enum {
    HUGE_PAGE = 2 << 20
};

struct arena_block {
    struct arena_block *older;
    alignas(max_align_t) char bytes[];
};

static char *link_block(struct arena *arena, struct arena_block *block, size_t size)
{
    block->older = arena->blocks;
    arena->blocks = block;
    arena->size += sizeof *block + size;
    return block->bytes;
}

static char *add_block(struct arena *arena, size_t size)
{
    return link_block(arena, reallocate(NULL, 1, sizeof(struct arena_block) + size), size);
}

static void add_room(struct arena *arena)
{
    bool huge = arena->may_be_huge && BLOCK_SIZE > 0 && arena->size > HUGE_PAGE / 4;
    struct arena_block *page = huge ? aligned_alloc(HUGE_PAGE, HUGE_PAGE) : NULL;
    if (page) {
        madvise(page, HUGE_PAGE, MADV_HUGEPAGE); /* only a hint */
        arena->room = HUGE_PAGE - sizeof *page;
        arena->next = link_block(arena, page, arena->room);
    } else {
        arena->room = arena->next ? BLOCK_SIZE : BLOCK_SIZE / 4; /* many stay that small */
        arena->next = add_block(arena, arena->room);
    }
}

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX / 2)
        abort();
    if (total > BLOCK_SIZE / 4)
        return memset(add_block(arena, total), 0, total);

    size_t rounded = (total + alignof(max_align_t) - 1) & -alignof(max_align_t);
    if (!arena->next || rounded > arena->room)
        add_room(arena);
    char *memory = arena->next;
    arena->next += rounded;
    arena->room -= rounded;
    return memset(memory, 0, total);
}

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_allocate(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *arena_span(struct arena *arena, struct span bytes)
{
    char *copy = arena_allocate(arena, bytes.size + 1, 1);
    return bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

char *arena_string(struct arena *arena, const char *string)
{
    return arena_span(arena, span_of(string));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    cleanup_buffer struct buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    return arena_span(arena, buffer_span(&text));
}

struct string_list split_words(struct arena *arena, const char *text, const char *separators)
{
    size_t most = 1;
    for (const char *at = text; (at = strpbrk(at, separators)); at++)
        most++;
    struct string_list words = {arena_new(arena, const char *, most), 0};
    char *rest = arena_string(arena, text);
    for (const char *word; (word = strsep(&rest, separators));)
        if (*word)
            words.items[words.count++] = word;
    return words;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->older;
        free(block);
    }
    *arena = (struct arena){0};
}
