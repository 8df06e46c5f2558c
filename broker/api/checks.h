/* `policy.check`: what would be decided now. It leaves no record, and no monitor sees it. */
#pragma once

#include "broker/api/rpc.h"
#include "common/messages/channel.h"

struct api;

/* All zeroes is none. */
struct checks {
    LIST_HEAD(, check) waiting; /* for the shim */
    size_t bytes;               /* that they have had queued for it */
    int64_t last_ticket;
};

extern const struct rpc_method check_methods[];

/* For MESSAGE_FORESEEN. False if it is malformed or not due. */
bool checks_on_foreseen(struct api *api, struct reader *payload);
void checks_stop(struct api *api);
