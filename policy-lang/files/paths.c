#include "policy-lang/files/paths.h"

#include <sys/param.h>

/* Past these, an intersection is less exact, so that none grows with the product of its parts. */
enum {
    MOST_PAIRS = 256,
    MOST_JOINED_EXCEPTIONS = 64,
    MOST_COPIED_EXCEPTIONS = 4096,
};

const struct path_set all_paths = {&(const struct path_term){"*"}, 1};

const char *glob_from_parts(struct arena *arena, struct spans parts)
{
    cleanup_buffer struct buffer glob = {0};
    for (size_t i = 0; i < parts.count; i++) {
        struct span part = parts.items[i];
        if (i)
            buffer_add_char(&glob, '*');
        for (size_t at = 0; at < part.size; at++) {
            if (part.data[at] == '*' || part.data[at] == '\\')
                buffer_add_char(&glob, '\\');
            /* No path as rules see it has a NUL, or this byte either. */
            buffer_add_char(&glob, part.data[at] ? part.data[at] : '\xFF');
        }
    }
    return arena_span(arena, buffer_span(&glob));
}

static bool is_everything(const struct path_term *term)
{
    return string_equal(term->glob, "*") && !term->exception_count;
}

struct path_set paths_by_globs(struct arena *arena, struct string_list globs, bool matching)
{
    size_t count = matching ? globs.count : 1;
    struct path_term *terms = arena_new(arena, struct path_term, count);
    for (size_t i = 0; matching && i < count; i++)
        terms[i].glob = globs.items[i];
    if (!matching)
        terms[0] = (struct path_term){"*", globs.items, globs.count};
    return (struct path_set){terms, count};
}

struct path_set paths_in_any(struct arena *arena, const struct path_set *sets, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (sets[i].count == 1 && is_everything(sets[i].items))
            return all_paths;
        total += sets[i].count;
    }
    struct path_term *terms = arena_new(arena, struct path_term, total), *next = terms;
    for (size_t i = 0; i < count; i++)
        VEC_EACH (term, &sets[i])
            *next++ = *term;
    return (struct path_set){terms, total};
}

/* Whether no path can match both, to judge by how they start. */
static bool start_apart(const char *a, const char *b)
{
    size_t same = 0;
    while (a[same] && a[same] == b[same] && a[same] != '*' && a[same] != '\\')
        same++;
    return a[same] != b[same] && !strchr("*\\", a[same] ?: '/') && !strchr("*\\", b[same] ?: '/');
}

/* A guess at how few paths it matches. */
static size_t narrowness(const char *glob)
{
    return strchr(glob, '*') ? strlen(glob) : SIZE_MAX;
}

/* It has the narrower of their globs, and the exceptions of both. */
static struct path_term meet(struct arena *arena, struct path_term a, struct path_term b)
{
    const char *glob = narrowness(a.glob) >= narrowness(b.glob) ? a.glob : b.glob;
    size_t count = a.exception_count + b.exception_count;
    if (!a.exception_count || !b.exception_count || count > MOST_JOINED_EXCEPTIONS) {
        struct path_term fuller = a.exception_count > b.exception_count ? a : b;
        return (struct path_term){glob, fuller.exceptions, fuller.exception_count};
    }
    const char **exceptions = arena_new(arena, const char *, count);
    memcpy(exceptions, a.exceptions, a.exception_count * sizeof *exceptions);
    memcpy(exceptions + a.exception_count, b.exceptions, b.exception_count * sizeof *exceptions);
    return (struct path_term){glob, exceptions, count};
}

static size_t count_exceptions(struct path_set set)
{
    size_t count = 0;
    VEC_EACH (term, &set)
        count += term->exception_count;
    return count;
}

static size_t least_narrowness(struct path_set set)
{
    size_t least = SIZE_MAX;
    VEC_EACH (term, &set)
        least = MIN(least, narrowness(term->glob));
    return least;
}

struct path_set paths_in_both(struct arena *arena, struct path_set a, struct path_set b)
{
    if (!a.count || (b.count == 1 && is_everything(b.items)))
        return a;
    if (!b.count || (a.count == 1 && is_everything(a.items)))
        return b;
    if (a.count * b.count > MOST_PAIRS ||
        a.count * count_exceptions(b) + b.count * count_exceptions(a) > MOST_COPIED_EXCEPTIONS)
        return least_narrowness(a) >= least_narrowness(b) ? a : b;
    struct path_term *terms = arena_new(arena, struct path_term, a.count * b.count);
    size_t count = 0;
    VEC_EACH (left, &a)
        VEC_EACH (right, &b)
            if (!start_apart(left->glob, right->glob))
                terms[count++] = meet(arena, *left, *right);
    return (struct path_set){terms, count};
}
