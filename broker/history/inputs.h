/* How a request's `input` is stored. A command's leaves out the fields that have their usual
 * values, which would be a quarter of its bytes. The view `actions` puts them back too. */
#pragma once

#include "broker/history/history.h"

void input_encode(struct buffer *out, const char *action, struct value input);
/* Of a request's record. An absent value if it is malformed. */
struct value input_decode(const struct record *request, struct arena *arena);
/* The same as canonical JSON. */
struct span input_as_json(const struct record *request, struct arena *arena);
/* Whether a command's stored input could lack that field although it has that value. */
bool input_may_omit(struct field field);
