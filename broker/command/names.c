#include "broker/command/names.h"

#include "common/order.h"

struct name {
    struct span text;
    void *meaning;
};

/* The index of the first name that is not less than `text`. */
static size_t position_of(const struct names *names, struct span text)
{
    return LOWER_BOUND(i, names->count, span_compare(names->items[i].text, text) < 0);
}

static bool is_at(const struct names *names, size_t at, struct span text)
{
    return at < names->count && span_equal(names->items[at].text, text);
}

void names_set(struct names *names, struct arena *arena, const char *text, void *meaning)
{
    struct name name = {span_of(text), meaning};
    size_t at = position_of(names, name.text);
    if (!is_at(names, at, name.text)) {
        if (names->count == names->capacity) {
            names->capacity = 2 * names->capacity + 8;
            struct name *larger = arena_new(arena, struct name, names->capacity);
            if (names->count)
                memcpy(larger, names->items, names->count * sizeof name);
            names->items = larger;
        }
        memmove(names->items + at + 1, names->items + at, (names->count++ - at) * sizeof name);
    }
    names->items[at] = name;
}

void *names_find(const struct names *names, struct span text)
{
    size_t at = position_of(names, text);
    return is_at(names, at, text) ? names->items[at].meaning : NULL;
}

void names_complete(const struct names *names, struct completion *completion)
{
    struct span prefix = completion->prefix;
    for (size_t at = position_of(names, prefix); at < names->count; at++) {
        const struct name *name = &names->items[at];
        if (completion->ambiguous || strncmp(name->text.data, prefix.data, prefix.size) != 0)
            return;
        completion->ambiguous = completion->meaning && completion->meaning != name->meaning;
        completion->meaning = completion->ambiguous ? NULL : name->meaning;
    }
}
