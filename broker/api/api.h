/* A session's API: its methods, and what they work on. Each finds this in `rpc->context`. */
#pragma once

#include "broker/api/call_ids.h"
#include "broker/session/loop.h"
#include "broker/session/session.h"

/* Set the first three members. */
struct api {
    const struct session_options *options;
    struct loop *loop; /* which leads to the shim, the commands and the network */
    struct decider *decider;

    struct rpc_server owner;
    struct call_ids call_ids; /* the owner's */
};

/* Once the loop has its base. */
bool api_start(struct api *api, struct error *err) MUST_CHECK;
/* Takes a connection from the session's owner. */
void api_serve_owner(struct api *api, int socket);
/* Once nothing runs in the sandbox, and before the history is closed: ends every call. */
void api_stop(struct api *api);

/* What docs/api.md calls a refusal. */
json_t *api_describe_refusal(const struct verdict *verdict);
