/* The `session.*` methods, and the socket on which a session's owner reaches it. */
#pragma once

#include "broker/api/rpc.h"

struct api;

extern const struct rpc_method lifetime_methods[];

/* All zeroes is a session that has no name. */
struct lifetime {
    struct event *knocked;  /* the listener is readable */
    struct event *rested;   /* after a failure to accept */
    struct event *lifeline; /* the starter's */
    struct event *ticked;   /* if it ends when it is idle */
    int idle_seconds;       /* so far */
    time_t started;         /* seconds since 1970 */
    int pid_depth;          /* how many PID namespaces this process is in */
    bool ready;
};

bool lifetime_start(struct api *api, struct error *err) MUST_CHECK;
/* Once the sandbox can take commands: lets clients in, and tells the starter. */
bool lifetime_on_ready(struct api *api, struct error *err) MUST_CHECK;
/* After a change to what `session.info` says. */
void lifetime_republish(struct api *api);
void lifetime_stop(struct api *api);
