/* Lets git in the sandbox log in with a secret's placeholder, which the gateway swaps. */
#pragma once

#include "common/messages/network.h"

/* A value for credential.helper, or NULL if no secret is of use to git. */
const char *git_credential_helper(const struct network_settings *network, struct arena *arena);
