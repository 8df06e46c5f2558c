/* The start and the end of a stream, which is where a program says what matters. */
#pragma once

#include "broker/config/config.h"
#include "common/queue.h"

/* Set `room`, and zero the rest. */
struct excerpt {
    size_t room; /* the most that will be asked for */
    struct buffer head;
    struct queue tail;
    uint64_t size; /* of the whole stream */
};

void excerpt_add(struct excerpt *excerpt, struct span bytes);
/* Appends at most `room` of its bytes, without secrets, and a line in place of any that are left
 * out. It can be called only once. */
void excerpt_show(struct excerpt *excerpt, size_t room, const struct config *config,
                  struct buffer *out);
void excerpt_free(struct excerpt *excerpt);

/* As much more is kept, so that a secret is recognised before it is cut in two. */
enum {
    EXCERPT_MARGIN = 64 << 10
};
