/* The part of `weir mcp proxy` that runs in a sandbox. It copies between its stdio and the gateway,
 * as common/messages/mcp.h says, and understands nothing of MCP. */
#pragma once

#include "common/error.h"

/* Connects to one of the names that a sandbox reserves. `what` names it in an error. */
int relay_dial(const char *host, int port, const char *what, struct error *err);

/* `argv[0]` is the server's name. Returns the status to exit with, which the caller must do. */
int relay_run(char *const *argv);
