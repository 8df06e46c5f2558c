/* Reading clocks, and converting between units of time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

enum {
    MICROSECONDS_PER_SECOND = 1000000
};

#define MILLISECONDS(count) ((struct timeval){(count) / 1000, (count) % 1000 * 1000})

static inline int64_t microseconds_of(struct timespec time)
{
    return (int64_t)time.tv_sec * MICROSECONDS_PER_SECOND + time.tv_nsec / 1000;
}

static inline int64_t clock_microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return microseconds_of(now);
}

static inline int64_t seconds_rounded_up(int64_t microseconds)
{
    return microseconds > 0 ? (microseconds - 1) / MICROSECONDS_PER_SECOND + 1 : 0;
}

static inline int64_t steady_milliseconds(void)
{
    return clock_microseconds(CLOCK_MONOTONIC) / 1000;
}

static inline bool time_reaches(struct statx_timestamp time, struct timespec mark)
{
    return time.tv_sec != mark.tv_sec ? time.tv_sec > mark.tv_sec : time.tv_nsec >= mark.tv_nsec;
}
