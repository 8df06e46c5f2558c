/* Go's and .NET's decoders match a key to a field whatever its case, so to them "Name" may replace
 * the "name" that was judged. */
#pragma once

#include "mcp-proxy/json/value.h"

/* Whether `key` is `name` in any case, its own included. */
bool key_folds_to(struct span key, const char *name);
/* Whether a key of `object` is one of `names`, which ends with NULL, in another case. */
bool has_key_posing_as(struct json object, const char *const *names);
/* Whether two keys of `object` differ only by case. */
bool has_keys_alike(struct json object);
