/* The configurations of the sandboxes in which no agent runs. Each borrows from the agent's, its
 * `whole`, and is not to be freed. */
#pragma once

#include "broker/config/config.h"

/* For `weir mcp proxy` on its own: it reaches the servers, and has no files, secrets or ports. */
struct config config_for_relay(const struct config *config);
/* For a local server: the same rules, history and network, with only what is that server's own. */
struct config config_for_server(const struct config *config, size_t server);

static inline const struct config *config_whole(const struct config *config)
{
    return config->whole ?: config;
}
