/* What a JSON-RPC message is, and whether it can be read in only one way. */
#pragma once

#include "mcp-proxy/json/value.h"

#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"

enum {
    MAX_ID_BYTES = 1024,
    MAX_NAME_BYTES = 1024, /* of a method, a tool, a prompt or a task */
};

enum method {
    /* The client's requests that are decided. */
    METHOD_UNKNOWN,
    METHOD_CALL_TOOL,
    METHOD_GET_PROMPT,
    METHOD_READ_RESOURCE,
    /* Housekeeping. */
    METHOD_INITIALIZE,
    METHOD_DISCOVER,
    METHOD_PING,
    METHOD_LIST_TOOLS,
    METHOD_LISTEN,
    METHOD_GET_TASK,
    METHOD_TASK_RESULT,
    METHOD_UPDATE_TASK,
    METHOD_CANCEL_TASK,
    METHOD_HOUSEKEEPING,
    /* Notifications, and what only a server asks for. */
    METHOD_CANCELLED,
    METHOD_PROGRESS,
    METHOD_TOOLS_CHANGED,
    METHOD_TASK_STATUS,
    METHOD_NOTIFICATION,
    METHOD_FOR_CLIENT,
};

enum method method_named(struct span name);

static inline bool is_task_method(enum method method)
{
    return method >= METHOD_GET_TASK && method <= METHOD_CANCEL_TASK;
}

static inline bool is_notification(enum method method)
{
    return method >= METHOD_CANCELLED && method <= METHOD_NOTIFICATION;
}

struct envelope {
    struct json whole;
    struct json jsonrpc, id, name, params, result, error; /* `name` is the method's */
    enum method method;
};

struct envelope envelope_of(struct json message);

/* For one from the client that has a method. */
bool envelope_is_decided(const struct envelope *message);
/* The version that a message of the stateless era carries. */
struct json envelope_version(const struct envelope *message);

/* Each returns why the message must not be forwarded, or NULL. */
const char *fault_from_server(const struct envelope *message);
const char *fault_from_client(const struct envelope *message);

/* A string that the broker can be given as a name, or else NULL. */
const char *name_of(struct json string, struct arena *arena);

/* Appends one spelling for all that a peer may take for the same id, such as 1, 1.0 and "1". False
 * if it is no id. */
bool add_id_key(struct buffer *out, struct json id);
/* Whether it is one that every peer returns as it was given. */
bool is_usable_id(struct json id);
