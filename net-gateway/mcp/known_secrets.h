/* Every conversation is scrubbed of the secrets that the latest verdict on any has named. */
#pragma once

#include "net-gateway/gateway.h"

void known_secrets_note(struct gateway *gateway, const struct net_verdict *verdict);
/* Appends `text` with those overwritten. */
void known_secrets_scrub(const struct gateway *gateway, struct span text, struct buffer *out);
