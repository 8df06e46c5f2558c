/* The "secrets" of weir.json. Its errors quote nothing of the file, where someone may have pasted a
 * secret's value. */
#pragma once

#include "broker/config/keys.h"

#define SECRETS_EXAMPLE \
    "{\"GITHUB_TOKEN\": {\"from\": \"env:GITHUB_TOKEN\", \"hosts\": [\"github.com\"]}}"

node_reader read_secrets;

/* Once all is read: fails if "env" would bring a secret into the sandbox, or displace one. */
bool check_secrets_stay_outside(const struct parser *parser);
