#include "common/text/fold.h"

#include "common/text/text.h"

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

static bool has_more(struct span rest)
{
    return rest.size && *rest.data;
}

bool keys_alike(struct span a, struct span b)
{
    while (has_more(a) && has_more(b))
        if (take_folded(&a) != take_folded(&b))
            return false;
    return !has_more(a) && !has_more(b);
}

void key_add_folded(struct buffer *out, struct span key)
{
    while (has_more(key))
        utf8_add(out, take_folded(&key));
}
