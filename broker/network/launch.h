/* Starts the gateway from the copy that is built into Weir. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/* Returns the broker's end of its channel, or -1. */
int launch_gateway(pid_t *pid, struct error *err);
