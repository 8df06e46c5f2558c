/* Takes the escapes off a text, layer by layer, and looks for items in what is left. Masks go back
 * the same way, each over a whole escape, so that every layer stays well formed. */
#include "net-gateway/inspect/detect.h"

#include "net-gateway/inspect/items.h"
#include "net-gateway/secrets/basic.h"

enum layer {
    PLAIN, /* ends a list */
    PERCENT,
    FORM, /* percent-encoded, with + for a space */
    JSON,
};

/* JSON comes under any content type, and often holds JSON or source code in its strings. */
static const enum layer text_layers[] = {JSON, JSON, PLAIN};
static const enum layer percent_layers[] = {PERCENT, JSON, JSON, PLAIN};
static const enum layer form_layers[] = {FORM, JSON, JSON, PLAIN};

/* One character, and how many bytes spell it. */
struct unit {
    char value;
    size_t size;
};

static struct unit hex_unit(const char *at, size_t lead, size_t digits)
{
    int64_t value;
    if (!span_to_number((struct span){at + lead, digits}, 16, &value))
        return (struct unit){*at, 1};
    /* No item holds a character beyond ASCII. */
    return (struct unit){digits > 2 && value > 127 ? '?' : value, lead + digits};
}

static struct unit json_unit(const char *at)
{
    static const char meanings[256] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
    };
    if (at[1] == 'u')
        return hex_unit(at, 2, 4);
    char meaning = meanings[(unsigned char)at[1]];
    return meaning ? (struct unit){meaning, 2} : (struct unit){*at, 1};
}

static struct unit unit_at(const char *at, enum layer layer)
{
    if (layer == JSON)
        return *at == '\\' ? json_unit(at) : (struct unit){*at, 1};
    if (*at == '%')
        return hex_unit(at, 1, 2);
    return (struct unit){layer == FORM && *at == '+' ? ' ' : *at, 1};
}

/* Appends text that lies between escapes. */
static char *add_between(char *next, const char *at, const char *end, enum layer layer)
{
    if (layer != FORM)
        return mempcpy(next, at, end - at);
    for (; at < end; at++)
        *next++ = *at == '+' ? ' ' : *at;
    return next;
}

/* Returns false, and leaves `out` empty, if there is nothing to decode. */
static bool decode(struct span text, enum layer layer, struct buffer *out)
{
    const char *at = text.data, *end = text.data + text.size;
    char introducer = layer == JSON ? '\\' : '%';
    if (layer != FORM && !memchr(at, introducer, text.size))
        return false;
    char *next = buffer_reserve(out, text.size);
    for (const char *escape; (escape = memchr(at, introducer, end - at));) {
        struct unit unit = unit_at(escape, layer);
        next = add_between(next, at, escape, layer);
        *next++ = unit.value;
        at = escape + unit.size;
    }
    buffer_resize(out, add_between(next, at, end, layer) - out->data);
    return true;
}

static void copy_masks_back(char *text, enum layer layer, struct span decoded)
{
    for (size_t i = 0; i < decoded.size; i++) {
        struct unit unit = unit_at(text, layer);
        if (unit.value != decoded.data[i])
            memset(text, decoded.data[i], unit.size);
        text += unit.size;
    }
}

/* A NUL must follow `text`. Returns whether it was changed. */
static bool scan(char *text, size_t size, const enum layer *layers, struct findings *findings)
{
    if (!text || size < SHORTEST_ITEM)
        return false;
    cleanup_buffer struct buffer decoded = {0};
    while (*layers != PLAIN && !decode((struct span){text, size}, *layers, &decoded))
        layers++;
    if (*layers == PLAIN) {
        findings->changed = false;
        items_find(text, size, findings);
        return findings->changed;
    }
    bool changed = scan(decoded.data, decoded.size, layers + 1, findings);
    if (changed)
        copy_masks_back(text, *layers, buffer_span(&decoded));
    return changed;
}

/* curl -d calls anything a form. A + is no space in what has spaces or quotes of its own. */
static const enum layer *layers_of_form(struct span text)
{
    bool encoded = !memchr(text.data, ' ', text.size) && !memchr(text.data, '"', text.size);
    return encoded ? form_layers : percent_layers;
}

static const char *scan_target(const char *target, struct findings *findings, struct arena *arena)
{
    char *path = arena_string(arena, target), *mark = strchr(path, '?');
    if (mark)
        *mark = '\0';
    bool changed = scan(path, strlen(path), percent_layers, findings);
    if (mark) {
        struct span query = span_of(mark + 1);
        changed |= scan(mark + 1, query.size, layers_of_form(query), findings);
        *mark = '?';
    }
    return changed ? path : target;
}

static const char *scan_value(const char *value, struct findings *findings, struct arena *arena)
{
    cleanup_buffer struct buffer credentials = {0};
    const char *encoded = basic_decode(value, &credentials);
    if (encoded && scan(credentials.data, credentials.size, text_layers, findings)) {
        cleanup_buffer struct buffer masked = {0};
        base64_add(&masked, buffer_span(&credentials));
        char *copy = arena_string(arena, value);
        memcpy(copy + (encoded - value), masked.data, strcspn(encoded, "="));
        value = copy;
    }
    char *text = findings->masked ? arena_string(arena, value) : (char *)value;
    return scan(text, strlen(text), percent_layers, findings) ? text : value;
}

unsigned detect_in_head(struct request *request, const struct network_settings *network,
                        unsigned masked, struct arena *arena)
{
    struct findings findings = {network, masked};
    request->target = scan_target(request->target, &findings, arena);
    VEC_EACH (header, &request->headers)
        header->value = scan_value(header->value, &findings, arena);
    return findings.kinds;
}

unsigned detect_in_body(struct buffer *body, const struct headers *headers,
                        const struct network_settings *network, unsigned masked)
{
    const char *type = headers_get(headers, "Content-Type");
    bool form = type && strcasestr(type, "x-www-form-urlencoded");
    struct findings findings = {network, masked};
    scan(body->data, body->size, form ? layers_of_form(buffer_span(body)) : text_layers, &findings);
    return findings.kinds;
}
