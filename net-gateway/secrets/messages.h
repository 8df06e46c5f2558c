/* Scrubs a body of length-prefixed messages, as gRPC and Connect send, so that each is passed on
 * the moment it is whole. Pure. */
#pragma once

#include "net-gateway/secrets/scrub.h"

/* By a response's Content-Type. */
bool messages_are_in(const struct headers *headers);

/* All zeroes is before a message. */
struct message_position {
    size_t prefix_seen;
    uint32_t left;
};

/* Returns false at a compressed message. */
bool messages_scrub(struct message_position *position, struct scrubber *scrubber, struct span input,
                    struct buffer *out) MUST_CHECK;
