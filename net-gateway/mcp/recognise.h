/* Tells the agent's own MCP requests from its other ones. Pure. */
#pragma once

#include "net-gateway/inspect/effect.h"

enum recognised {
    NOT_MCP,
    IS_MCP,
    MAY_BE_MCP, /* more of the body will tell */
};

/* The first that has its URL at that endpoint, one with that path before any other, or NULL. */
const struct mcp_server *server_at(const struct network_settings *network, struct endpoint at,
                                   const char *path);

/* `server` is from server_at. With BODY_CUT, IS_MCP is for what cannot be ruled out. */
enum recognised mcp_recognise(const struct request *request, const char *path,
                              const struct mcp_server *server, struct span body,
                              enum body_extent extent);
