/* Makes an exchange's reply: from the upstream's response, or from Weir's own words. */
#pragma once

#include "net-gateway/exchange.h"

/* For a verdict other than NET_ALLOWED. */
void reply_with_verdict(struct exchange *exchange, const struct net_verdict *verdict);
void reply_with_failure(struct exchange *exchange, int status, const char *message);
/* For a body that is in `download` already. */
void reply_with_json(struct exchange *exchange, int status);

/* Takes the response's headers. Fails if it cannot be passed on safely. */
bool reply_with_response(struct exchange *exchange, struct response *response, const char *phrase,
                         struct error *err) MUST_CHECK;
/* For a body that is passed on uncompressed, before the head is sent. */
void reply_drop_coding(struct exchange *exchange);
void reply_add_body(struct exchange *exchange, struct span bytes);
/* How much of the body the client has yet to take. */
size_t reply_backlog(const struct exchange *exchange);
void reply_add_trailer(struct exchange *exchange, struct header trailer);
