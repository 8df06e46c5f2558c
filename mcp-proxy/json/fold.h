/* To some servers, "Name" would replace the "name" that was judged. */
#pragma once

#include "common/text/fold.h"
#include "mcp-proxy/json/value.h"

/* Whether a key of `object` is one of `names`, which ends with NULL, in another case. */
bool has_key_posing_as(struct json object, const char *const *names);
/* Whether two keys of `object` differ only by case. */
bool has_keys_alike(struct json object);
