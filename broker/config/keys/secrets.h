/* The "secrets" of weir.json. Its errors quote nothing of the file, where someone may have pasted a
 * secret's value. */
#pragma once

#include "broker/config/keys/keys.h"

#define SECRETS_EXAMPLE \
    "{\"GITHUB_TOKEN\": {\"from\": \"env:GITHUB_TOKEN\", \"hosts\": [\"github.com\"]}}"

node_reader read_secrets;

/* Once all is read: fails if the "env" in `owner` would bring a secret into a sandbox, or displace
 * one. */
bool check_secrets_stay_outside(const struct parser *parser, const struct json_place *owner,
                                struct string_list set, struct string_list pass);
/* Whether it steers or frames a request, or is meant for the next hop only. It is in lower case. */
bool is_transport_header(const char *name);
