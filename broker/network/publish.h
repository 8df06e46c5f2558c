/* Shows ports of the sandbox's loopback on the host's. */
#pragma once

#include "broker/config/config.h"
#include "broker/network/gateway.h"

struct publisher {
    struct peer *shim;
    struct gateway *gateway;
    VEC(struct listener) listeners;
    VEC(struct visitor) visitors; /* for whom the shim is dialling */
    int64_t tickets;
};

bool publisher_listen(struct publisher *publisher, struct port_list ports,
                      struct error *err) MUST_CHECK;
bool publisher_watch(struct publisher *publisher, struct event_base *base,
                     struct error *err) MUST_CHECK;
/* Returns false if the message is malformed. */
bool publisher_on_dialled(struct publisher *publisher, struct reader *payload);
void publisher_free(struct publisher *publisher);
