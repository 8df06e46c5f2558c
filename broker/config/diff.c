#include "broker/config/diff.h"

#include <sys/param.h>

#include "common/text.h"

enum {
    CONTEXT_LINES = 3,
    MAX_EDITS = 1000,
    MAX_COMPARED_BYTES = 16 << 20,
};

struct line {
    struct span text; /* with its newline */
    bool changed;
};

struct lines {
    struct line *items;
    long count;
};

static struct lines split_lines(struct span text, struct arena *arena)
{
    size_t most = 1;
    for (size_t i = 0; i < text.size; i++)
        most += text.data[i] == '\n';
    struct lines lines = {arena_new(arena, struct line, most), 0};
    while (text.size) {
        const char *newline = memchr(text.data, '\n', text.size);
        size_t size = newline ? (size_t)(newline - text.data) + 1 : text.size;
        lines.items[lines.count++] = (struct line){{text.data, size}, true};
        text = (struct span){text.data + size, text.size - size};
    }
    return lines;
}

static bool pair_if_equal(struct line *a, struct line *b)
{
    if (span_equal(a->text, b->text))
        a->changed = b->changed = false;
    return !a->changed;
}

/* Whether the best way to `diagonal` in `edits` edits ends by adding a line. */
static bool arrives_by_adding(const long *previous, long edits, long diagonal)
{
    return diagonal == -edits ||
           (diagonal != edits && previous[diagonal - 1] < previous[diagonal + 1]);
}

/* How many old lines that way has consumed, just after its last edit. */
static long arrival(long *const *reach, long edits, long diagonal)
{
    if (edits == 0)
        return 0;
    const long *previous = reach[edits - 1];
    return arrives_by_adding(previous, edits, diagonal) ? previous[diagonal + 1]
                                                        : previous[diagonal - 1] + 1;
}

static void pair_along_path(struct lines old, struct lines new, long *const *reach, long edits)
{
    for (long diagonal = old.count - new.count; edits >= 0; edits--) {
        for (long x = arrival(reach, edits, diagonal); x < reach[edits][diagonal]; x++)
            old.items[x].changed = new.items[x - diagonal].changed = false;
        if (edits)
            diagonal += arrives_by_adding(reach[edits - 1], edits, diagonal) ? 1 : -1;
    }
}

/* Myers's algorithm. reach[e][d] is the most old lines that e edits can consume while consuming d
 * fewer new ones. Giving up leaves every line marked as changed. */
static void pair_common_lines(struct lines old, struct lines new, struct arena *arena)
{
    long *reach[MAX_EDITS];
    size_t compared = 0;
    for (long edits = 0; edits < MAX_EDITS; edits++) {
        reach[edits] = arena_new(arena, long, 2 * edits + 1) + edits;
        for (long diagonal = -edits; diagonal <= edits; diagonal += 2) {
            long x = arrival(reach, edits, diagonal);
            for (; x < old.count && x - diagonal < new.count; x++) {
                struct span a = old.items[x].text;
                struct span b = new.items[x - diagonal].text;
                compared += a.size == b.size ? a.size : 0;
                if (!span_equal(a, b))
                    break;
            }
            reach[edits][diagonal] = x;
            if (x == old.count && x - diagonal == new.count) {
                pair_along_path(old, new, reach, edits);
                return;
            }
            if (compared > MAX_COMPARED_BYTES)
                return;
        }
    }
}

static void mark_changes(struct lines old, struct lines new, struct arena *arena)
{
    while (old.count && new.count && pair_if_equal(old.items, new.items)) {
        old = (struct lines){old.items + 1, old.count - 1};
        new = (struct lines){new.items + 1, new.count - 1};
    }
    while (old.count && new.count &&
           pair_if_equal(&old.items[old.count - 1], &new.items[new.count - 1])) {
        old.count--;
        new.count--;
    }
    if (old.count && new.count)
        pair_common_lines(old, new, arena);
}

/* A position in both texts. */
struct cursor {
    const struct lines *old;
    const struct lines *new;
    long x;
    long y;
};

/* '-', '+' or ' ' for the next line of the diff, or NUL at its end. */
static char next_sign(const struct cursor *at)
{
    if (at->x < at->old->count && at->old->items[at->x].changed)
        return '-';
    if (at->y == at->new->count)
        return '\0';
    return at->new->items[at->y].changed ? '+' : ' ';
}

static struct span take_line(struct cursor *at, char sign)
{
    at->x += sign != '+';
    at->y += sign != '-';
    return sign == '-' ? at->old->items[at->x - 1].text : at->new->items[at->y - 1].text;
}

static long skip_unchanged(struct cursor *at)
{
    long count = 0;
    for (; next_sign(at) == ' '; count++)
        take_line(at, ' ');
    return count;
}

static struct cursor moved_back(struct cursor at, long unchanged_lines)
{
    at.x -= unchanged_lines;
    at.y -= unchanged_lines;
    return at;
}

static void add_hunk(struct buffer *out, struct cursor at, struct cursor end,
                     struct diff_totals *totals)
{
    buffer_printf(out, "@@ -%ld,%ld +%ld,%ld @@\n", at.x + (end.x > at.x), end.x - at.x,
                  at.y + (end.y > at.y), end.y - at.y);
    while (at.x < end.x || at.y < end.y) {
        char sign = next_sign(&at);
        struct span line = take_line(&at, sign);
        totals->added += sign == '+';
        totals->removed += sign == '-';
        buffer_add_char(out, sign);
        text_add_printable(out, line, KEEP_NEWLINES);
        if (line.data[line.size - 1] != '\n')
            buffer_add_string(out, "\n\\ No newline at end of file\n");
    }
}

struct diff_totals diff_add(struct buffer *out, struct span before, struct span after)
{
    cleanup_arena struct arena arena = {0};
    struct lines old = split_lines(before, &arena);
    struct lines new = split_lines(after, &arena);
    mark_changes(old, new, &arena);

    struct diff_totals totals = {0};
    struct cursor at = {&old, &new};
    for (long gap = skip_unchanged(&at); next_sign(&at);) {
        struct cursor start = moved_back(at, MIN(gap, CONTEXT_LINES));
        do {
            take_line(&at, next_sign(&at));
            gap = skip_unchanged(&at);
        } while (next_sign(&at) && gap <= 2 * CONTEXT_LINES);
        add_hunk(out, start, moved_back(at, MAX(gap - CONTEXT_LINES, 0)), &totals);
    }
    return totals;
}
