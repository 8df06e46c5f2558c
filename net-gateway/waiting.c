#include "net-gateway/waiting.h"

#include <sys/param.h>

#include "common/clock.h"

enum {
    POLL_MICROSECONDS = 150,
    WAITS_OF_A_REQUEST = 3, /* for its verdict, its response and the next request */
    MOST_SLEEPS_BETWEEN_POLLS = 256,
};

bool gateway_is_busy(const struct gateway *gateway)
{
    return !TAILQ_EMPTY(&gateway->awake) || pools_are_due(&gateway->pools);
}

static bool should_poll(struct waiting *waiting, const struct gateway *gateway)
{
    if (waiting->ticket != gateway->last_ticket) {
        waiting->ticket = gateway->last_ticket;
        waiting->waits = 0;
    }
    if (waiting->waits == WAITS_OF_A_REQUEST || gateway->exchange_count > 1)
        return false;
    waiting->waits++;
    return waiting->sleeps_left-- == 0;
}

static bool look(struct gateway *gateway)
{
    return event_base_loop(gateway->base, EVLOOP_ONCE | EVLOOP_NONBLOCK) >= 0;
}

bool await_events(struct waiting *waiting, struct gateway *gateway)
{
    if (gateway_is_busy(gateway))
        return look(gateway);
    if (!should_poll(waiting, gateway))
        return event_base_loop(gateway->base, EVLOOP_ONCE) >= 0;

    int64_t until = clock_microseconds(CLOCK_MONOTONIC) + POLL_MICROSECONDS;
    bool found = false;
    while (!found && clock_microseconds(CLOCK_MONOTONIC) < until) {
        if (!look(gateway))
            return false;
        found = gateway_is_busy(gateway);
    }
    int *sleeps = &waiting->sleeps_between_polls;
    *sleeps = found ? *sleeps / 2 : MIN(2 * *sleeps + 1, MOST_SLEEPS_BETWEEN_POLLS);
    waiting->sleeps_left = found ? 0 : *sleeps;
    return true;
}
