/* Connections that the broker asks for, to servers on the sandbox's loopback. */
#pragma once

#include "common/messages/protocol.h"

/* Set `broker`, and `settled` to -1. */
struct inbound {
    struct channel *broker;
    int settled; /* an epoll descriptor that is readable when an attempt has ended, or -1 */
    size_t waiting;
};

/* MESSAGE_DIAL. Each gets one MESSAGE_DIALLED, now or from inbound_collect. */
void inbound_dial(struct inbound *inbound, struct reader *payload);
void inbound_collect(struct inbound *inbound);
