/* The way to a server that runs in a sandbox of its own, over its standard streams. */
#pragma once

#include "net-gateway/mcp/proxy.h"

/* Attaches the server's ends to the next message to the broker. NULL on failure. */
struct backend *local_new(struct proxy *proxy);
