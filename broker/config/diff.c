#include "broker/config/diff.h"

#include <sys/param.h>

#include "common/order.h"
#include "common/text/text.h"

enum {
    CONTEXT_LINES = 3,
    MAX_EDITS = 1000,
    MAX_COMPARED_BYTES = 16 << 20,
};

struct line {
    struct span text; /* with its newline */
    bool changed;
    bool is_old;
};

struct lines {
    struct line *items;
    long count;
};

static struct lines split_lines(struct span text, bool is_old, struct arena *arena)
{
    size_t most = 1;
    for (size_t i = 0; i < text.size; i++)
        most += text.data[i] == '\n';
    struct lines lines = {arena_new(arena, struct line, most), 0};
    while (text.size) {
        const char *newline = memchr(text.data, '\n', text.size);
        size_t size = newline ? (size_t)(newline - text.data) + 1 : text.size;
        lines.items[lines.count++] = (struct line){{text.data, size}, true, is_old};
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
static bool pair_common_lines(struct lines old, struct lines new)
{
    cleanup_arena struct arena arena = {0};
    long *reach[MAX_EDITS];
    size_t compared = 0;
    for (long edits = 0; edits < MAX_EDITS; edits++) {
        reach[edits] = arena_new(&arena, long, 2 * edits + 1) + edits;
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
                return true;
            }
            if (compared > MAX_COMPARED_BYTES)
                return false;
        }
    }
    return false;
}

static bool pair_lines(struct lines old, struct lines new)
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
    return !old.count || !new.count || pair_common_lines(old, new);
}

static int compare_texts(const void *a, const void *b)
{
    return span_compare((*(struct line *const *)a)->text, (*(struct line *const *)b)->text);
}

/* For each old line that stands once in each text, one more than its place in the new. */
static long *match_unique_lines(struct lines old, struct lines new, struct arena *arena)
{
    long count = old.count + new.count, *partners = arena_new(arena, long, old.count);
    struct line **all = arena_new(arena, struct line *, count);
    for (long i = 0; i < count; i++)
        all[i] = i < old.count ? &old.items[i] : &new.items[i - old.count];
    qsort(all, count, sizeof(struct line *), compare_texts);
    for (long first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_texts(&all[first], &all[end]) == 0)
            end++;
        if (end - first != 2 || all[first]->is_old == all[first + 1]->is_old)
            continue;
        long swapped = !all[first]->is_old;
        partners[all[first + swapped] - old.items] = all[first + !swapped] - new.items + 1;
    }
    return partners;
}

/* For texts with too many edits: cuts them at the longest run of unique lines that keep their
 * order, as patience diff does, and pairs the lines of each piece. */
static void pair_in_pieces(struct lines old, struct lines new, struct arena *arena)
{
    long *partners = match_unique_lines(old, new, arena);
    long *previous = arena_new(arena, long, old.count), *ends = arena_new(arena, long, old.count);
    long longest = 0;
    for (long x = 0; x < old.count; x++) {
        if (!partners[x])
            continue;
        long low = (long)LOWER_BOUND(i, longest, partners[ends[i]] < partners[x]);
        previous[x] = low ? ends[low - 1] : -1;
        ends[low] = x;
        longest = MAX(longest, low + 1);
    }
    if (!longest)
        return;
    for (long x = 0; x < old.count; x++)
        old.items[x].changed = true;
    for (long y = 0; y < new.count; y++)
        new.items[y].changed = true;
    for (long x = ends[longest - 1]; x >= 0; x = previous[x]) {
        long y = partners[x] - 1;
        pair_lines((struct lines){old.items + x, old.count - x},
                   (struct lines){new.items + y, new.count - y});
        old.count = x;
        new.count = y;
    }
    pair_lines(old, new);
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

static void add_hunk(struct buffer *out, struct cursor at, struct cursor end, bool is_exact,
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
        if (is_exact)
            buffer_add(out, line.data, line.size);
        else
            text_add_printable(out, line, KEEP_NEWLINES);
        if (line.data[line.size - 1] != '\n')
            buffer_add_string(out, "\n\\ No newline at end of file\n");
    }
}

static struct diff_totals add_hunks(struct buffer *out, struct span before, struct span after,
                                    bool is_exact)
{
    cleanup_arena struct arena arena = {0};
    struct lines old = split_lines(before, true, &arena);
    struct lines new = split_lines(after, false, &arena);
    if (!pair_lines(old, new))
        pair_in_pieces(old, new, &arena);

    struct diff_totals totals = {0};
    struct cursor at = {&old, &new};
    for (long gap = skip_unchanged(&at); next_sign(&at);) {
        struct cursor start = moved_back(at, MIN(gap, CONTEXT_LINES));
        do {
            take_line(&at, next_sign(&at));
            gap = skip_unchanged(&at);
        } while (next_sign(&at) && gap <= 2 * CONTEXT_LINES);
        add_hunk(out, start, moved_back(at, MAX(gap - CONTEXT_LINES, 0)), is_exact, &totals);
    }
    return totals;
}

struct diff_totals diff_add(struct buffer *out, struct span before, struct span after)
{
    return add_hunks(out, before, after, false);
}

struct diff_totals diff_add_exactly(struct buffer *out, struct span before, struct span after)
{
    return add_hunks(out, before, after, true);
}
