#include "broker/history/plain_json.h"

#include <ctype.h>

#include "common/messages/mcp.h"

enum {
    MOST_DEPTH = 16,
    MOST_DIGITS = 18,
};

struct scanner {
    char *at; /* in a copy that ends with a NUL, where strings are unescaped in place */
    struct arena *arena;
};

static const struct value absent;

static struct value scan_value(struct scanner *scanner, int depth);

static bool skip(struct scanner *scanner, const char *word)
{
    size_t size = 0;
    for (; word[size]; size++)
        if (scanner->at[size] != word[size])
            return false;
    scanner->at += size;
    return true;
}

static struct value scan_string(struct scanner *scanner)
{
    if (!skip(scanner, "\""))
        return absent;
    char *start = scanner->at, *from = start, *to = start;
    for (; *from != '"'; from++) {
        bool escapes = *from == '\\';
        from += escapes;
        if (escapes ? *from != '"' && *from != '\\' : *from < ' ' || *from > '~')
            return absent;
        *to++ = *from;
    }
    *to = '\0';
    scanner->at = from + 1;
    return value_string((struct span){start, to - start});
}

static struct value scan_integer(struct scanner *scanner)
{
    int64_t sign = skip(scanner, "-") ? -1 : 1, number = 0;
    const char *start = scanner->at;
    while (isdigit((unsigned char)*scanner->at) && scanner->at - start < MOST_DIGITS)
        number = 10 * number + (*scanner->at++ - '0');
    bool plain = scanner->at == start + 1 || (scanner->at > start && *start != '0');
    return plain ? value_long(sign * number) : absent;
}

/* For an array of `count` items in the arena: makes room for another. */
static void *with_room(struct arena *arena, void *items, size_t count, size_t size, size_t first)
{
    if (count && (count < first || count & (count - 1)))
        return items;
    void *larger = arena_allocate(arena, count ? 2 * count : first, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

static struct value scan_array(struct scanner *scanner, int depth)
{
    struct value *items = NULL;
    size_t count = 0;
    for (; !skip(scanner, "]"); count++) {
        items = with_room(scanner->arena, items, count, sizeof *items, 1);
        if ((count && !skip(scanner, ",")) || !(items[count] = scan_value(scanner, depth)).type)
            return absent;
    }
    return value_set(items ?: arena_new(scanner->arena, struct value, 0), count);
}

static struct value scan_object(struct scanner *scanner, int depth)
{
    struct field *fields = NULL;
    size_t count = 0;
    for (; !skip(scanner, "}"); count++) {
        struct value name = !count || skip(scanner, ",") ? scan_string(scanner) : absent;
        if (!name.type || !skip(scanner, ":") || span_is(name.string, UNREADABLE_KEY) ||
            (count && strcmp(fields[count - 1].name.data, name.string.data) >= 0))
            return absent;
        fields = with_room(scanner->arena, fields, count, sizeof *fields, depth == 1 ? 16 : 1);
        fields[count] = (struct field){name.string, scan_value(scanner, depth)};
        if (!fields[count].value.type)
            return absent;
    }
    return (struct value){VALUE_RECORD,
                          .record = {fields ?: arena_new(scanner->arena, struct field, 0), count}};
}

static struct value scan_value(struct scanner *scanner, int depth)
{
    if (*scanner->at == '"')
        return scan_string(scanner);
    if (skip(scanner, "["))
        return depth < MOST_DEPTH ? scan_array(scanner, depth + 1) : absent;
    if (skip(scanner, "{"))
        return depth < MOST_DEPTH ? scan_object(scanner, depth + 1) : absent;
    if (skip(scanner, "true"))
        return value_bool(true);
    return skip(scanner, "false") ? value_bool(false) : scan_integer(scanner);
}

struct value plain_json_decode(struct span json, struct arena *arena)
{
    struct scanner scanner = {arena_span(arena, json), arena};
    const char *end = scanner.at + json.size;
    struct value value = *scanner.at == '{' ? scan_value(&scanner, 0) : absent;
    return scanner.at == end ? value : absent;
}
