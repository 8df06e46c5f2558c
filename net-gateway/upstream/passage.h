/* Carries bytes both ways on a connection of their own: a tunnel's, or a WebSocket's, whose
 * handshake it makes first. */
#pragma once

#include "net-gateway/exchange.h"

struct carrier *passage_new(struct exchange *exchange);
/* Over a socket that is connected already, which it takes. */
struct carrier *passage_over(struct exchange *exchange, int fd);
/* Whether the other end was reached, and has been sent all that was read from the client. */
bool passage_has_sent_all(const struct carrier *carrier);
