/* Keeps the guest's clock with the host's. */
#pragma once

#include "common/clock.h"

static inline bool clock_set(int64_t microseconds)
{
    struct timespec time = {microseconds / MICROSECONDS_PER_SECOND,
                            microseconds % MICROSECONDS_PER_SECOND * 1000};
    return clock_settime(CLOCK_REALTIME, &time) == 0;
}

/* The host stamps the files, and make complains of any from the future. `sent` is old by an unknown
 * amount, so a clock that seems ahead is put back only if no delay could explain that. */
static inline void clock_follow_host(int64_t sent)
{
    const int64_t longest_delay = 60LL * MICROSECONDS_PER_SECOND;
    int64_t ahead = clock_microseconds(CLOCK_REALTIME) - sent;
    if (ahead < 0 || ahead > longest_delay)
        clock_set(sent);
}
