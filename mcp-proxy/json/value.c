#include "mcp-proxy/json/value.h"

#include <sys/param.h>

#include "common/order.h"

static size_t scalar_size(const char *at, size_t room)
{
    size_t size = 0;
    while (size < room && at[size] != ',' && at[size] != ']' && at[size] != '}' &&
           !is_json_space(at[size]))
        size++;
    return size;
}

/* 0 if it does not end within `room`. */
static size_t enclosed_size(const char *at, size_t room)
{
    int depth = 0;
    for (size_t i = 0; i < room; i++) {
        if (at[i] == '"')
            for (i++; i < room && at[i] != '"'; i++)
                i += at[i] == '\\';
        else
            depth += ((at[i] | 0x20) == '{') - ((at[i] | 0x20) == '}');
        if (depth == 0 && i < room)
            return i + 1;
    }
    return 0;
}

static size_t long_size(const struct document *document, size_t start)
{
    const struct extent *extents = document->long_values.items;
    return extents[LOWER_BOUND(i, document->long_values.count, extents[i].start <= start) - 1].size;
}

struct json json_at(const struct document *document, const char *at)
{
    size_t start = at - document->root.text.data, room = document->root.text.size - start;
    size_t size = *at == '"' || *at == '[' || *at == '{'
                      ? enclosed_size(at, MIN(room, LONG_VALUE_BYTES))
                      : scalar_size(at, room);
    return (struct json){{at, size ? size : long_size(document, start)}, document};
}

static const char *next_token(const char *at)
{
    while (is_json_space(*at) || *at == ',' || *at == ':')
        at++;
    return at;
}

bool json_next(struct json container, struct json_entry *entry)
{
    if (!is_object(container) && !is_array(container))
        return false;
    const char *at = next_token(is_present(entry->value) ? span_end(entry->value.text)
                                                         : container.text.data + 1);
    if (*at == '}' || *at == ']')
        return false;
    if (is_object(container)) {
        entry->key = json_at(container.document, at);
        at = next_token(span_end(entry->key.text));
    }
    entry->value = json_at(container.document, at);
    return true;
}

static bool spells(struct json string, struct span bytes)
{
    /* An escape takes at most six times the room. */
    if (!is_string(string) || string.text.size - 2 < bytes.size ||
        string.text.size - 2 > 6 * bytes.size)
        return false;
    cleanup_buffer struct buffer scratch = {0};
    return span_equal(unquote(string.text, &scratch), bytes);
}

struct json json_find(struct json object, struct span key)
{
    EACH_MEMBER (member, object)
        if (spells(member.key, key))
            return member.value;
    return NO_JSON;
}

size_t json_count(struct json container)
{
    size_t count = 0;
    for (struct json_entry entry = {0}; json_next(container, &entry);)
        count++;
    return count;
}

struct span json_bytes(struct json string, struct buffer *scratch)
{
    return is_string(string) ? unquote(string.text, scratch) : SPAN("");
}

bool json_is(struct json string, const char *text)
{
    return spells(string, span_of(text));
}

const char *json_text(struct json string, struct arena *arena)
{
    cleanup_buffer struct buffer scratch = {0};
    struct span bytes = json_bytes(string, &scratch);
    bool plain = is_string(string) && span_is_utf8(bytes) && !memchr(bytes.data, 0, bytes.size);
    return plain ? arena_span(arena, bytes) : NULL;
}

bool json_whole_number(struct json number, int64_t *whole)
{
    char digits[40] = "";
    if (!is_number(number) || number.text.size >= sizeof digits)
        return false;
    memcpy(digits, number.text.data, number.text.size);
    double value = strtod(digits, NULL);
    if (value <= -0x1p53 || value >= 0x1p53)
        return false;
    *whole = (int64_t)value;
    return (double)*whole == value;
}

void json_add_members(struct buffer *out, struct json object, const char *const *omitted)
{
    EACH_MEMBER (member, object) {
        const char *const *name = omitted;
        while (*name && !json_is(member.key, *name))
            name++;
        if (*name)
            continue;
        buffer_add(out, member.key.text.data, span_end(member.value.text) - member.key.text.data);
        buffer_add_char(out, ',');
    }
}

void json_close(struct buffer *out, char bracket)
{
    if (out->data[out->size - 1] == ',')
        buffer_resize(out, out->size - 1);
    buffer_add_char(out, bracket);
}

void json_add_replacing(struct buffer *out, struct json whole, struct json part,
                        struct span replacement)
{
    buffer_add(out, whole.text.data, part.text.data - whole.text.data);
    buffer_add(out, replacement.data, replacement.size);
    buffer_add(out, span_end(part.text), span_end(whole.text) - span_end(part.text));
}
