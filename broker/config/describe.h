/* A configuration as the history keeps it. */
#pragma once

#include "broker/config/config.h"

/* The keys of its weir.json, if it has one, with that file's path, and the limits and proxies that
 * are in force. Whatever could be a credential is a token. */
struct value config_describe(const struct config *config, const struct ceilings *limits,
                             const struct token_key *key, struct arena *arena);
