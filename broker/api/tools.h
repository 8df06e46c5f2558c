/* `tool.call` and `tool.result`, for the session's owner and for programs in its sandbox. */
#pragma once

#include "broker/api/call_ids.h"
#include "broker/api/params.h"
#include "broker/session/tool.h"

struct api;

TAILQ_HEAD(tool_queue, open_tool);

/* The owner has one, and the sandbox another. Neither can touch or crowd out the other's calls. */
struct tool_space {
    struct api *api;
    const struct tool_limits *limits;
    struct call_ids *ids;
    struct tool_queue asking; /* not yet answered */
    struct tool_queue open;   /* allowed, with no result yet; from the oldest */
    size_t asking_count;
    size_t open_count;
    size_t bytes; /* of both */
    size_t undecided;
};

struct tools {
    struct tool_space owner;
    struct tool_space inside;
    struct call_ids inside_ids;
    struct rpc_server inside_server;
    VEC(struct rpc *) results; /* to be answered once they are committed */
    struct event *turn;        /* runs after the events at hand */
};

extern const struct rpc_method tool_methods[];

void tools_start(struct api *api);
/* Answers every call. What is still open is left to the decider. */
void tools_stop(struct api *api);

/* What says which call is meant, for `policy.check` too. */
struct tool_params {
    const char *tool;
    json_t *args;
    const char *shell;
    const char *file;
    const char *tag; /* if set, its result is matched by this alone */
};

#define TOOL_PARAMS(params, need)                                                 \
    {"tool", need, .string = &(params).tool}, {"args", .object = &(params).args}, \
        {"shell", .string = &(params).shell},                                     \
    {                                                                             \
        "file", .string = &(params).file                                          \
    }

bool tools_check_params(const struct tool_params *params, struct error *err) MUST_CHECK;
void tools_describe(struct api *api, struct action *action, const struct tool_params *params,
                    int64_t parent, bool self_reported);
