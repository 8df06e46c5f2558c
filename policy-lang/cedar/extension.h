/* The text forms of Cedar's extension types. Each returns an absent value for malformed text or a
 * number out of range. */
#pragma once

#include "policy-lang/value.h"

enum {
    SECOND_MS = 1000,
    MINUTE_MS = 60 * SECOND_MS,
    HOUR_MS = 60 * MINUTE_MS,
    DAY_MS = 24 * HOUR_MS,
};

struct value datetime_parse(struct span text);
struct value duration_parse(struct span text);
struct value decimal_parse(struct span text);
struct value ip_parse(struct span text);
