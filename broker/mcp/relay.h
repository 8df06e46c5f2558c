/* The part of `weir mcp proxy` that runs in a sandbox. It copies between its stdio and the gateway,
 * as common/mcp.h says, and understands nothing of MCP. */
#pragma once

/* `argv[0]` is the server's name. Returns the status to exit with, which the caller must do. */
int relay_run(char *const *argv);
