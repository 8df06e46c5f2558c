/* Looks in the history for answers, for as long as the session holds an action. */
#pragma once

#include "broker/network/network.h"

/* Set the first four members. */
struct vigil {
    struct decider *decider;
    struct waits *waits;
    struct network *network; /* NULL without a sandbox */
    const char *state_root;

    struct event *timer;
    struct waiter waiter;
};

/* It costs nothing until an action is held. `timeout` is as in `struct holds`. */
void vigil_start(struct vigil *vigil, int64_t timeout);
void vigil_free(struct vigil *vigil);
