#include "net-gateway/secrets/messages.h"

#include <sys/param.h>

enum {
    PREFIX_BYTES = 5, /* flags, then the length with its high byte first */
    COMPRESSED = 1,
};

bool messages_are_in(const struct headers *headers)
{
    const char *type = headers_get(headers, "Content-Type");
    return type && (starts_with(type, "application/connect+") ||
                    (starts_with(type, "application/grpc") &&
                     !starts_with(type, "application/grpc-web-text")));
}

/* Prefixes are scrubbed too, in case the body is not what its type says. */
bool messages_scrub(struct message_position *position, struct scrubber *scrubber, struct span input,
                    struct buffer *out)
{
    while (input.size) {
        unsigned char first = input.data[0];
        size_t size = 1;
        if (position->prefix_seen == PREFIX_BYTES)
            position->left -= size = MIN(input.size, position->left);
        else if (position->prefix_seen++)
            position->left = position->left << 8 | first;
        else if (first & COMPRESSED)
            return false;
        scrub_piece(scrubber, (struct span){input.data, size}, out);
        input = span_after(input, size);
        if (position->prefix_seen == PREFIX_BYTES && position->left == 0) {
            scrub_finish(scrubber, out);
            position->prefix_seen = 0;
        }
    }
    return true;
}
