/* Members of jansson's objects, for callers that take a missing one as empty. */
#pragma once

#include <jansson.h>

#include "common/span.h"

static inline const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* With any NULs that it has. Empty unless it is a string. */
static inline struct span span_of_json(const json_t *string)
{
    return (struct span){json_string_value(string) ?: "", json_string_length(string)};
}

static inline long long number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline json_t *number_or_null(long long number)
{
    return number ? json_integer(number) : json_null();
}
