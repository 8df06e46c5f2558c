/* The requests that a server puts in `inputRequests`. Each is an action of its own. */
#pragma once

#include "mcp-proxy/state.h"

/* Sends `message` to the client once the inputs in `holder`, a part of it, are allowed, or else a
 * refusal. `call` is paused, and may be gone afterwards. So may `request`, which is the one that
 * the message answers, or NULL. */
void inputs_review(struct conversation *conversation, struct call *call, struct request *request,
                   way_id way, struct json message, struct json holder);
void inputs_take_verdict(struct conversation *conversation, const struct question *question,
                         const struct net_verdict *verdict);

/* Ends those that the `inputResponses` in `params` answer. */
void inputs_take_responses(struct conversation *conversation, struct call *call,
                           struct json params);
/* Ends the rest, and forgets them all. */
void inputs_end(struct conversation *conversation, struct call *call);
