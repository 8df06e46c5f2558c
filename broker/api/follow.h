/* `events.follow`. A follower is only a place in the history, so a slow one takes no memory. */
#pragma once

#include "broker/api/rpc.h"

struct api;

extern const struct rpc_method follow_methods[];

LIST_HEAD(followers, follower);

/* Before the connections close: sends the last events, and ends the calls. */
void followers_stop(struct api *api);
