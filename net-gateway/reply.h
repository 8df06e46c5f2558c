/* Makes an exchange's reply: from the upstream's response, or from Weir's own words. */
#pragma once

#include "net-gateway/exchange.h"

/* For a verdict other than NET_ALLOWED. */
void reply_with_verdict(struct exchange *exchange, const struct net_verdict *verdict);
void reply_with_failure(struct exchange *exchange, int status, const char *message);

/* Takes the response's headers. `decoded` tells whether its carrier undoes a Content-Encoding.
 * Fails if the response cannot be passed on safely. */
bool reply_with_response(struct exchange *exchange, struct response *response, const char *phrase,
                         bool decoded, struct error *err) MUST_CHECK;
bool reply_add_body(struct exchange *exchange, struct span bytes, struct error *err) MUST_CHECK;
void reply_add_trailer(struct exchange *exchange, struct header trailer);
