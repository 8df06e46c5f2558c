/* Timeouts as poll takes them: milliseconds, or -1 for none. */
#pragma once

#include <sys/param.h>

#include "common/clock.h"

static inline int timeout_sooner(int first, int second)
{
    return first < 0 || second < 0 ? MAX(first, second) : MIN(first, second);
}

/* `due` is in steady milliseconds, or 0 for never. */
static inline int timeout_until(int64_t due)
{
    return due ? (int)MAX(due - steady_milliseconds(), 0) : -1;
}
