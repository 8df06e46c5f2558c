/* Messages over a stream socket. A frame is the payload's size, the message type and the payload,
 * all in the encoding of buffer.h. */
#pragma once

#include <poll.h>

#include "common/buffer.h"

/* The kernel accepts at most 6 MB of arguments, each of which grows by 8 bytes in a message. */
enum {
    CHANNEL_MAX_PAYLOAD = 16 << 20
};

struct attached_fd {
    size_t offset; /* of the outgoing byte that carries it */
    int fd;
};

struct channel {
    int fd;
    bool is_device; /* not a socket: it carries no descriptors, and O_NONBLOCK says if it waits */
    struct buffer incoming;
    size_t consumed;
    VEC(int) received;      /* oldest first */
    struct buffer outgoing; /* empty unless something is still to be sent */
    size_t sent;            /* of that. It is 0 unless the rest is large */
    VEC(struct attached_fd) attached;
};

struct message {
    int64_t type;
    struct reader payload; /* valid until the next channel_fill */
};

enum channel_wait {
    CHANNEL_NO_WAIT,
    CHANNEL_WAIT
};

struct channel channel_over(int fd);
void channel_close(struct channel *channel);
#define cleanup_channel CLEANUP(channel_close)

void channel_queue(struct channel *channel, int64_t type, const struct buffer *payload);
/* Queues what is left of a message from elsewhere. */
void channel_pass(struct channel *channel, struct message message);
/* Forgets what is queued, for a peer that has gone. */
void channel_discard(struct channel *channel);
/* Queues only a header. The caller adds the payload to `outgoing`. */
void channel_begin(struct channel *channel, int64_t type, size_t payload_size);
/* Takes `fd`, to send with the next message that is queued. A message can have one for each of its
 * bytes, and has at least 16. */
void channel_attach(struct channel *channel, int fd);
/* Sends what is queued. With CHANNEL_NO_WAIT, some may remain in `outgoing`. */
bool channel_flush(struct channel *channel, enum channel_wait wait, struct error *err) MUST_CHECK;

/* Reads once. Fails at the end of the stream, with EPIPE, and on a frame past the limit. */
bool channel_fill(struct channel *channel, enum channel_wait wait, struct error *err) MUST_CHECK;
/* Takes the next message, if all of it has been read. */
bool channel_next(struct channel *channel, struct message *message);
/* Waits for it. */
bool channel_await(struct channel *channel, struct message *message, struct error *err) MUST_CHECK;
/* The next descriptor that came with the messages so far. Each must be taken, in order, when its
 * message is. Returns -1 for one that this process had no room for, and if there is none. */
int channel_take_fd(struct channel *channel);

/* What to wait for: more to read, and room if something is queued. */
static inline struct pollfd channel_poll(const struct channel *channel)
{
    return (struct pollfd){channel->fd, POLLIN | (channel->outgoing.size ? POLLOUT : 0)};
}
