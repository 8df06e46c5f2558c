/* A configuration as the history keeps it. */
#pragma once

#include "broker/config/config.h"

/* The settings in force, flags included, under the keys of weir.json; what is empty is left out.
 * `limits` are the session's, with their defaults. Whatever could be a credential is a token. */
struct value config_describe(const struct config *config, const struct ceilings *limits,
                             const struct token_key *key, struct arena *arena);
