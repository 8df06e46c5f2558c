/* Puts the agent's own MCP over HTTP through a conversation: the request once it has been allowed
 * as HTTP, and the response before the client sees it. */
#pragma once

#include "net-gateway/exchange.h"

/* For an exchange that has been recognised, and whose body is whole. */
struct direct *direct_new(struct exchange *exchange, const struct mcp_server *server);
void direct_free(struct direct *direct); /* takes NULL too */

enum admission {
    ADMISSION_WAITING,
    ADMISSION_GRANTED,  /* `upload` is now what was judged */
    ADMISSION_ANSWERED, /* the exchange has its reply */
};

/* At each advance, from the verdict on. */
enum admission direct_admit(struct direct *direct);

/* It waits for the broker, and should be given no more until that has answered. */
bool direct_is_held(struct direct *direct);
/* Where the response's body goes, in place of `download`. */
struct queue *direct_input(struct direct *direct);
/* At each advance after that. `ended` is for when no more will come. Returns true once `download`
 * has all that it will get. */
bool direct_deliver(struct direct *direct, bool ended);
