/* A session's API: its methods, and what they work on. Each finds this in `rpc->context`. */
#pragma once

#include "broker/api/call_ids.h"
#include "broker/api/checks.h"
#include "broker/api/follow.h"
#include "broker/api/lifetime.h"
#include "broker/api/runs.h"
#include "broker/api/tools.h"
#include "broker/session/loop.h"
#include "broker/session/session.h"

/* Set the first three members. */
struct api {
    const struct session_options *options;
    struct loop *loop; /* which leads to the shim, the commands and the network */
    struct decider *decider;

    struct rpc_server owner;
    struct lifetime lifetime;
    struct followers followers;
    struct call_ids call_ids; /* the owner's */
    struct tools tools;
    struct run_calls runs;
    struct checks checks;
};

extern const struct rpc_method approval_methods[];

/* Once the loop has its base. */
bool api_start(struct api *api, struct error *err) MUST_CHECK;

/* Once nothing runs in the sandbox, and before the history is closed: ends every call. */
void api_stop(struct api *api);

/* For an `agent` parameter, which may be NULL. The copy is for an action. */
bool api_check_agent(const char *agent, struct error *err) MUST_CHECK;
const char *api_copy_agent(const char *agent, struct arena *arena);

/* What docs/reference/api.md calls a refusal. */
json_t *api_describe_refusal(const struct verdict *verdict);
