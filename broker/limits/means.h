/* How a session would be held to each of its limits on this machine, for `weir doctor`. */
#pragma once

#include "broker/isolation/decide.h"

struct means {
    const char *description; /* "memory: 8G, by ..." */
    bool can_overshoot;      /* it was asked for, and is checked only after the fact */
};

struct means means_of(const struct isolation *isolation, enum ceiling ceiling, struct arena *arena);
