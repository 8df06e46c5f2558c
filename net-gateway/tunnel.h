/* Connections whose bytes are copied without being read. */
#pragma once

#include "net-gateway/connection.h"

/* To a destination in `network.tunnels`, if the policy allows it. */
void tunnel_start(struct connection *connection);
/* To another socket, which it takes: a published port, which is no action of the sandbox's. */
void tunnel_join(struct connection *connection, int fd);
