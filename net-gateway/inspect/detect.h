/* Finds private keys, tokens, email addresses and card numbers in what is about to leave, and masks
 * them. Pure, and linear in its input. Each function returns the kinds (enum detection) that will
 * still leave: it overwrites those in `masked`, keeping the length and the syntax around them.
 * The placeholders of `network`'s secrets are never found. */
#pragma once

#include "net-gateway/http/message.h"

/* In the target and the headers. Changed strings are copied into `arena`. */
unsigned detect_in_head(struct request *request, const struct network_settings *network,
                        unsigned masked, struct arena *arena);

/* In a body with no Content-Encoding, or its start. `headers` tell how its text is escaped. */
unsigned detect_in_body(struct buffer *body, const struct headers *headers,
                        const struct network_settings *network, unsigned masked);
