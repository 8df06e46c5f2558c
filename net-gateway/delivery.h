/* Takes a response's body from its carrier to the client: through the sieve and the MCP
 * conversation, where it has them. */
#pragma once

#include "net-gateway/exchange.h"

/* Ends the exchange once all of it is in `download`. */
bool delivery_advance(struct exchange *exchange, struct error *err) MUST_CHECK;
