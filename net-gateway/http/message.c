#include "net-gateway/http/message.h"

#include <ctype.h>
#include <strings.h>

bool header_is(const struct header *header, const char *name)
{
    return (header->name[0] | 0x20) == (name[0] | 0x20) && strcasecmp(header->name, name) == 0;
}

struct span header_value_trim(struct span text)
{
    while (text.size && isblank((unsigned char)text.data[0]))
        text = span_after(text, 1);
    while (text.size && isblank((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

bool headers_mention(const struct headers *headers, const char *name, const char *text)
{
    VEC_EACH (header, headers) {
        if (header_is(header, name) && strcasestr(header->value, text))
            return true;
    }
    return false;
}

const char *headers_get(const struct headers *headers, const char *name)
{
    VEC_EACH (header, headers) {
        if (header_is(header, name))
            return header->value;
    }
    return NULL;
}

size_t headers_count(const struct headers *headers, const char *name)
{
    size_t count = 0;
    VEC_EACH (header, headers)
        count += header_is(header, name);
    return count;
}

/* Moves `*list` past its next item. Returns an empty span at the end. */
static struct span next_token(const char **list)
{
    const char *start = *list + strspn(*list, ", \t");
    *list = start + strcspn(start, ", \t");
    return (struct span){start, *list - start};
}

bool headers_have_token(const struct headers *headers, const char *name, const char *token)
{
    VEC_EACH (header, headers) {
        const char *list = header_is(header, name) ? header->value : "";
        for (struct span item; (item = next_token(&list)).size;) {
            if (span_is_in_any_case(item, token))
                return true;
        }
    }
    return false;
}

static void remove_named(struct headers *headers, struct span name)
{
    size_t kept = 0;
    VEC_EACH (header, headers) {
        if (!span_is_in_any_case(name, header->name))
            headers->items[kept++] = *header;
    }
    headers->count = kept;
}

void headers_remove(struct headers *headers, const char *name)
{
    remove_named(headers, span_of(name));
}

void headers_set(struct headers *headers, const char *name, const char *value)
{
    headers_remove(headers, name);
    vec_push(headers, (struct header){name, value});
}

void headers_remove_hop_by_hop(struct headers *headers)
{
    enum {
        MOST_NAMED = 32
    }; /* keeps this linear */
    static const char *const always[] = {
        "Connection", "Keep-Alive",        "Proxy-Connection", "Proxy-Authorization",
        "TE",         "Transfer-Encoding", "Upgrade",          "HTTP2-Settings",
    };
    const char *list = headers_get(headers, "Connection");
    struct span name;
    for (int named = 0; list && named < MOST_NAMED && (name = next_token(&list)).size; named++)
        remove_named(headers, name);

    size_t kept = 0;
    VEC_EACH (header, headers) {
        size_t i = 0;
        while (i < COUNT_OF(always) && !header_is(header, always[i]))
            i++;
        if (i == COUNT_OF(always))
            headers->items[kept++] = *header;
    }
    headers->count = kept;
}

void header_put(struct buffer *out, const char *name, const char *value)
{
    buffer_add_string(out, name);
    buffer_add(out, ": ", 2);
    buffer_add_string(out, value);
    buffer_add(out, "\r\n", 2);
}

void headers_put(struct buffer *out, const struct headers *headers)
{
    VEC_EACH (header, headers)
        header_put(out, header->name, header->value);
}
