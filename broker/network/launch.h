/* Starts the gateway from the copy that is built into Weir. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/* Sets the broker's ends of its two channels, which the caller closes even after a failure. */
bool launch_gateway(pid_t *pid, int *channel, int *outcomes, struct error *err) MUST_CHECK;
