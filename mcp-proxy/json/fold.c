#include "mcp-proxy/json/fold.h"

#include "common/text.h"

/* For all that fold to ASCII, and for the basic Latin, Greek and Cyrillic alphabets. */
static uint32_t fold(uint32_t c)
{
    switch (c) {
    case 0x130: /* dotted I */
    case 0x131: /* dotless i */
        return 'i';
    case 0x17F: /* long s */
        return 's';
    case 0x212A: /* the Kelvin sign */
        return 'k';
    case 0x3C2: /* final sigma */
        return 0x3C3;
    default:
        break;
    }
    if ((c >= 'A' && c <= 'Z') || (c >= 0xC0 && c <= 0xDE && c != 0xD7) ||
        (c >= 0x391 && c <= 0x3AB) || (c >= 0x410 && c <= 0x42F))
        return c + 0x20;
    return c >= 0x400 && c <= 0x40F ? c + 0x50 : c;
}

/* `*rest` is not empty. Decoders read whatever is no character as U+FFFD. */
static uint32_t take_folded(struct span *rest)
{
    uint32_t code;
    size_t size = utf8_decode(*rest, &code);
    *rest = span_after(*rest, size ? size : 1);
    return size ? fold(code) : 0xFFFD;
}

bool key_folds_to(struct span key, const char *name)
{
    for (; key.size && *name; name++)
        if (take_folded(&key) != fold((unsigned char)*name))
            return false;
    return !key.size && !*name;
}

bool has_key_posing_as(struct json object, const char *const *names)
{
    cleanup_buffer struct buffer scratch = {0};
    EACH_MEMBER (member, object) {
        struct span key = json_bytes(member.key, &scratch);
        for (const char *const *name = names; *name; name++)
            if (key_folds_to(key, *name) && !span_is(key, *name))
                return true;
    }
    return false;
}

bool has_keys_alike(struct json object)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer scratch = {0}, folded = {0};
    cleanup_vec VEC(struct span) keys = {0};
    EACH_MEMBER (member, object) {
        buffer_resize(&folded, 0);
        for (struct span rest = json_bytes(member.key, &scratch); rest.size;)
            utf8_add(&folded, take_folded(&rest));
        vec_push(&keys, (struct span){arena_span(&arena, buffer_span(&folded)), folded.size});
    }
    return spans_repeat(keys.items, keys.count);
}
