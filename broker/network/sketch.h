/* A request that is only described. It is inspected as the gateway would inspect a real one. */
#pragma once

#include "common/messages/network.h"

struct request_sketch {
    const char *scheme; /* "" for a tunnel, which has only `to` */
    struct endpoint to;
    const char *method;
    const char *target;
    struct string_list headers; /* "Name: value" */
    struct string_list refs;
    struct span body; /* or its start */
    int64_t size;     /* of the whole body, or UNKNOWN_LENGTH */
};

/* Sets its scheme, destination and target. */
bool sketch_set_url(struct request_sketch *sketch, const char *url, struct arena *arena,
                    struct error *err) MUST_CHECK;
/* What the gateway would ask the broker. It lives in `arena`. */
struct net_request sketch_inspect(const struct request_sketch *sketch, int64_t parent,
                                  const struct gateway_setup *setup, struct arena *arena);
