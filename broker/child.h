/* What the broker's own child processes have in common. */
#pragma once

#include "common/error.h"

/* Before the fork: sets the two ends of a stream. `whom` names the child in an error. */
bool child_open_channel(int *ours, int *theirs, const char *whom, struct error *err) MUST_CHECK;
/* After it: no signal stays ignored or handled, and none blocked but `blocked`, which may be 0. */
void child_reset_signals(int blocked);
