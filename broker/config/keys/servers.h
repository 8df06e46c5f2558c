/* The "mcp" of weir.json. Each `top` is the whole file. */
#pragma once

#include "broker/config/keys/keys.h"

#define SERVERS_EXAMPLE "{\"docs\": {\"url\": \"https://docs.example.com/mcp\"}}"
#define SERVER_NAME_RULE                                                                       \
    "a server's name has up to 64 letters, digits, hyphens, underscores and dots, and starts " \
    "with neither a hyphen nor a dot"

enum {
    MAX_SERVERS = 256
};

bool is_server_name(const char *name);

/* If so, no error may quote the file. */
bool servers_may_hold_credential(json_t *top);
/* Fails if the servers are under the key that other programs use. */
bool check_servers_key(const struct parser *parser, json_t *top);
/* Once the secrets are read. It also settles which of those are the agent's. */
bool read_servers(const struct parser *parser, json_t *top);
