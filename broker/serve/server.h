/* `weir mcp serve`: an MCP server on stdio, whose tools make and use sandboxes. */
#pragma once

#include "broker/api/rpc.h"
#include "broker/session/session.h"

struct serve_limits {
    int64_t sandboxes;
    int64_t command_seconds;
    int64_t output_bytes;
    int64_t idle_seconds;
};

enum {
    REMEMBERED_ENDINGS = 32
};

/* Set the first three members. */
struct server {
    const struct session_options *options; /* of every sandbox, but for a scratch workspace */
    bool shares_workspace;
    struct serve_limits limits;

    struct event_base *base;
    struct rpc_server rpc;
    json_t *tools;
    bool has_shaken_hands;
    TAILQ_HEAD(, sandbox) sandboxes;
    size_t errand_count;
    struct ending_note {
        char *id;
        char *why;
    } endings[REMEMBERED_ENDINGS];
    size_t ending_count;
};

/* Until the input ends. No sandbox is left then. */
bool server_run(struct server *server, struct error *err) MUST_CHECK;

/* Answers a call as its era wants, unless it has been cancelled. Takes `result`. */
void server_reply(struct rpc *rpc, json_t *result);
