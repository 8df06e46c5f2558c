/* The well-known formats of tokens and private keys. */
#pragma once

#include "common/span.h"

#define PEM_BEGIN "-----BEGIN "
#define PEM_END "-----END"

enum {
    SHORTEST_KNOWN_TOKEN = 20, /* each is made of letters, digits and _-. */
    SHORTEST_KEY_LINE = 32,    /* but for a key's last */
};

/* The length of the credential in a well-known format that starts `text`, or 0. */
size_t known_token_length(const char *text);
size_t json_web_token_length(struct span word);
/* If `text` starts the path of a Slack or Discord webhook, the segment that is its secret; else an
 * empty span. */
struct span webhook_secret(const char *text);

/* How many characters of base64, padding included, start `text`. */
size_t base64_length(const char *text);
/* If `text` starts a PEM, OpenSSH or PGP private key, its encoded body; else an empty span. */
struct span private_key_body(const char *text);
