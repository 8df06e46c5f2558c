/* How the gateway waits for events. The broker and local programs answer about as fast as a
 * processor goes to sleep and wakes, so around a lone request it polls for a moment first. It does
 * that ever more rarely while it finds nothing, as with distant servers or on a busy machine. */
#pragma once

#include "net-gateway/gateway.h"

/* Starts as all zeroes. */
struct waiting {
    int64_t ticket; /* the latest that it has seen */
    int waits;      /* since then */
    int sleeps_between_polls;
    int sleeps_left;
};

/* Whether there is work that waits for no event. */
bool gateway_is_busy(const struct gateway *gateway);
/* Runs the callbacks of what has come, if anything has. It may sleep unless the gateway is busy. */
bool await_events(struct waiting *waiting, struct gateway *gateway) MUST_CHECK;
