/* Members of jansson's objects, for callers that take a missing one as empty. */
#pragma once

#include <jansson.h>

static inline const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline long long number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline json_t *number_or_null(long long number)
{
    return number ? json_integer(number) : json_null();
}
