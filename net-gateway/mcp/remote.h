/* The way to a server that has a URL: a client of Streamable HTTP, in either era. Each of its
 * requests is an exchange like any other. */
#pragma once

#include "net-gateway/mcp/proxy.h"

struct backend *remote_new(struct proxy *proxy);
