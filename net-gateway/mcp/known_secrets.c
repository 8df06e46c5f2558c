#include "net-gateway/mcp/known_secrets.h"

#include "net-gateway/secrets/scrub.h"

void known_secrets_note(struct gateway *gateway, const struct net_verdict *verdict)
{
    if (verdict->secrets.count == 0)
        return;
    scrubber_free(gateway->known_secrets);
    gateway->known_secrets = scrubber_new(verdict->secrets);
}

void known_secrets_scrub(const struct gateway *gateway, struct span text, struct buffer *out)
{
    if (gateway->known_secrets)
        scrub_whole(gateway->known_secrets, text, out);
    else
        buffer_add(out, text.data, text.size);
}
