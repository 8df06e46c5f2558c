/* One call to a sandbox's API on behalf of a tool. Each has a connection of its own, so closing
 * that is all it takes to kill its command. */
#pragma once

#include "broker/serve/excerpt.h"
#include "broker/serve/sandboxes.h"

struct errand {
    /* Is called once, and answers `rpc`. It has the result, or else NULL and what went wrong. */
    void (*finish)(struct errand *errand, json_t *result, const char *failure);
    int64_t milliseconds; /* that it may take */
    int64_t offset;       /* these two are for `finish` */
    bool is_base64;

    struct rpc *rpc;
    char *sandbox_id;
    struct excerpt stdout_part, stderr_part;
    struct api_client session;
    struct queue request;
    struct event *readable, *writable, *overdue;
};

/* Set the first four members of `plan`. Takes `params`. After a failure, `rpc` is unanswered. */
bool errand_start(struct errand plan, struct rpc *rpc, struct sandbox *sandbox, const char *method,
                  json_t *params, struct error *err) MUST_CHECK;
