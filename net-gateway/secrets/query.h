/* The parameters in a request's target. */
#pragma once

#include "common/span.h"

/* Both are still percent-encoded. */
struct parameter {
    struct span name;
    struct span value;
};

/* `*rest` starts as the target's "?" or its end. Returns false after the last. */
static inline bool parameter_next(const char **rest, struct parameter *parameter)
{
    if (!**rest)
        return false;
    const char *name = *rest + 1, *equals = name + strcspn(name, "=&");
    const char *value = equals + (*equals == '=');
    *rest = strchrnul(value, '&');
    *parameter = (struct parameter){{name, equals - name}, {value, *rest - value}};
    return true;
}
