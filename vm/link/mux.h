/* Joins descriptors on one side of the link to descriptors on the other. Both sides run this.
 *
 * Each stream has a window, so one that nobody reads holds up no other and takes bounded memory.
 * All share another, so a message never waits behind more than that many of their bytes. */
#pragma once

#include <sys/queue.h>

#include "vm/link/frames.h"

enum {
    STREAM_WINDOW = 128 << 10,
    LINK_WINDOW = 128 << 10,
};

enum flow {
    FLOW_SEND = 1,    /* the descriptor is read */
    FLOW_RECEIVE = 2, /* it is written */
    FLOW_BOTH = FLOW_SEND | FLOW_RECEIVE,
};

struct mux {
    struct channel *link;
    int events; /* readable when mux_collect is due */
    struct mux_stream *streams[MAX_STREAMS];
    TAILQ_HEAD(, mux_stream) waiting; /* those that have bytes to send, and room in their window */
    size_t in_flight;
    size_t unacknowledged;
    size_t input_written; /* to the descriptor of stream 0 */
    int output_failure;   /* errno, if stream 1 or 2 lost bytes though its reader had not left */
};

/* SIGPIPE must be blocked or ignored. */
bool mux_init(struct mux *mux, struct channel *link, struct error *err) MUST_CHECK;
void mux_free(struct mux *mux);

/* The number for a new connection, or -1. */
int mux_unused_stream(const struct mux *mux);
/* Takes `fd` as the unused stream `id`, and makes it non-blocking. -1 breaks the stream off, as
 * does a failure. Returns false then. */
bool mux_add(struct mux *mux, int id, int fd, enum flow flow);
/* Whether all that the other side will send on the stream has been passed on or dropped. */
bool mux_has_delivered(const struct mux *mux, int id);

/* False if the frame is not one of the streams', or breaks their rules. */
bool mux_on_frame(struct mux *mux, struct message *frame) MUST_CHECK;
/* Notes which descriptors have become ready. */
void mux_collect(struct mux *mux);
/* Has the next mux_send read the stream, if it is there, though it has not shown as ready. */
void mux_prod(struct mux *mux, int id);
/* Queues as much of the streams as the windows allow. Call it last before a flush. */
void mux_send(struct mux *mux);
