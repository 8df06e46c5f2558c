/* The gateway's state. Event callbacks only note what has changed and wake a connection; the work
 * is done from the main loop, so nothing is freed or re-entered under a library's feet. */
#pragma once

#include <sys/queue.h>

#include "common/messages/network.h"
#include "net-gateway/tls.h"
#include "net-gateway/upstream/pools.h"

enum {
    MAX_CONNECTIONS = 16384
};

TAILQ_HEAD(connections, connection);

struct gateway {
    struct arena arena;
    struct gateway_setup setup;
    struct event_base *base;
    struct channel broker;
    struct channel outcomes;
    TAILQ_HEAD(, ticket) tickets; /* oldest first */
    int64_t last_ticket;
    struct tls_server tls;
    struct pools pools;
    TAILQ_HEAD(, trunk) trunks;
    TAILQ_HEAD(, dialogue) dialogues;
    LIST_HEAD(, mediator) mediators; /* that are open */
    struct scrubber *known_secrets;  /* or NULL */

    struct connections connections;
    struct connections awake;
    size_t connection_count;
    size_t exchange_count;
    size_t gathered_bytes; /* of bodies that are held whole */
    bool closing;          /* the session has ended */
};
