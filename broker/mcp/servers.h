/* Answers what the gateway asks about a server as a whole. Each returns false if the message is
 * malformed. The verdict lives in `arena`. */
#pragma once

#include "broker/mcp/calls.h"

struct nursery;

/* A local server's sockets are taken from `channel`. */
bool servers_on_open(struct calls *calls, struct nursery *nursery, struct channel *channel,
                     struct reader *payload, struct net_verdict *verdict, struct arena *arena);
bool servers_on_tools(struct calls *calls, struct reader *payload, struct net_verdict *verdict,
                      struct arena *arena);
