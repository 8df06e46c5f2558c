/* Makes retries safe: a call with the id of an earlier one gets that one's reply. No id is ever
 * forgotten. Past the limits, a new id or the retry of a long reply is an error. */
#pragma once

#include "broker/api/rpc.h"

/* Set the first member. */
struct call_ids {
    size_t most;

    void *tree;
    size_t count;
    /* The long replies that are kept, from the oldest. */
    struct call_id *oldest;
    struct call_id *newest;
    size_t kept_bytes;
};

/* For a method that has read its parameters and done nothing else. `id` may be NULL. If this is
 * true, it carries on, and its reply is noted, whichever way it is sent. If not, `rpc` has been
 * taken, and the method just returns true.
 *
 * A reply of RPC_INVALID_PARAMS or RPC_OVER_LIMIT must mean that nothing was done: it frees the id.
 * While a retry waits, the first call is not cancelled by its client's going. */
bool call_ids_claim(struct call_ids *ids, struct rpc *rpc, const char *id) MUST_CHECK;
/* The `action` in the result of the call with that id, or 0. */
int64_t call_ids_action(const struct call_ids *ids, const char *id);
/* Once every call has been answered. */
void call_ids_free(struct call_ids *ids);
