/* The "url" and "headers" of a remote MCP server, and the secrets that they name as ${NAME}. */
#pragma once

#include "broker/config/keys/keys.h"

/* `node` is the server's entry, whose members have the right types. A header or a parameter that
 * holds a secret becomes a place where that secret is swapped. */
bool read_remote(const struct parser *parser, const struct node *node, struct mcp_server *server);

/* Fails at `place`, with NULL, if there is none of that name. */
struct secret_rule *find_secret(const struct parser *parser, const struct json_place *place,
                                struct span name);

/* As `reject`, where the file may hold a credential: nothing of it is shown. */
bool reject_unquoted(const struct parser *parser, const struct json_place *place,
                     const char *format, ...) PRINTF_LIKE(3);
