/* What both ends of the API share: its version, limits and errors, and how values are written.
 * docs/reference/api.md describes them. */
#pragma once

#include "broker/config/json.h"
#include "common/text/lines.h"

/* In a sandbox, a connection to this name reaches the endpoint that takes only tool calls. */
#define API_INSIDE_HOST "api.weir.internal"

enum {
    API_INSIDE_PORT = 1,
    API_INSIDE_MOST_MESSAGE_BYTES = 1 << 20,
    API_VERSION = 1,
    API_MOST_MESSAGE_BYTES = 16 << 20,
};

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_SUCH_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_UNSUPPORTED_VERSION = -32022, /* MCP's, for `weir mcp serve` */
    RPC_REFUSED = 1,
    RPC_FAILED = 2,
    RPC_CANCELLED = 3,
    RPC_OVER_LIMIT = 4,
    RPC_CONFLICT = 5,
    RPC_NOT_FOUND = 6,
};

/* A string if they are UTF-8, else {"base64": ...}. */
json_t *wire_from_bytes(struct span bytes);
/* Adds them to `out`. False if `json` is neither. */
bool wire_to_bytes(json_t *json, struct buffer *out) MUST_CHECK;
/* A string, whatever its bytes. */
json_t *wire_from_text(const char *text);

/* Takes `message`, and adds it as a line, with its "jsonrpc" member. */
void wire_add_message(struct buffer *out, json_t *message);
json_t *wire_parse(struct span line, struct error *err);
