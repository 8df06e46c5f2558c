/* The link is the one channel between a guest and the host. It carries the messages of protocol.h
 * as they are, and these. */
#pragma once

#include "common/messages/protocol.h"

/* What a guest's init writes, before any frame, once it is ready to be saved or launched. */
#define GUEST_IS_READY 'R'
#define VIEW_TAG "view"

enum frame_type {
    /* To the guest. */
    FRAME_LAUNCH = 1001, /* struct launch; the first frame */
    FRAME_PING,          /* the time, in microseconds since 1970 */

    /* From the guest. */
    FRAME_PONG,        /* nothing */
    FRAME_OPEN,        /* a stream, which stands for the socket of the next message */
    FRAME_OPEN_SOCKET, /* a stream; which of the granted sockets it is to reach */

    /* Either way: see mux.h. */
    FRAME_DATA,   /* a stream; the rest is its bytes */
    FRAME_END,    /* a stream, on which the sender has no more */
    FRAME_CLOSE,  /* a stream; whether it was broken off. The sender's last word on it */
    FRAME_CREDIT, /* a stream; how many of its bytes have been passed on */
    FRAME_ACK,    /* how many bytes have arrived, of all streams */

    /* From the guest, before its last message, if the standard input is a file. */
    FRAME_INPUT_USED, /* how many of its bytes the sandbox has read */
};

/* The streams 0 to 2 are the standard ones. The guest numbers those of connections. */
enum {
    STREAM_TERMINAL = 3,
    FIRST_CONNECTION,
    MAX_CONNECTIONS = 4096,
    MAX_STREAMS = FIRST_CONNECTION + MAX_CONNECTIONS,
};

static inline bool is_last_message(int64_t type)
{
    return type == MESSAGE_FINISHED || type == MESSAGE_FAILED;
}
