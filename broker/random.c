#include "broker/random.h"

#include <sys/random.h>

#include "common/text/text.h"

const char *random_hex(size_t digits, const char *what, struct arena *arena, struct error *err)
{
    size_t size = digits / 2;
    char *bytes = arena_new(arena, char, size);
    if (getrandom(bytes, size, 0) != (ssize_t)size) {
        error_set_errno(err, "cannot make %s", what);
        return NULL;
    }
    cleanup_buffer struct buffer hex = {0};
    text_add_hex(&hex, bytes, size);
    return arena_span(arena, buffer_span(&hex));
}
