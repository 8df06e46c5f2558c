/* Prints on the stderr of a process in the sandbox. */
#pragma once

#include <sys/types.h>

#include "common/span.h"

/* Prints at most 4 KiB. A full pipe or a stopped terminal loses the message, which is better than
 * stalling the shim. Returns false if the thread has no stderr. */
bool tell_thread(pid_t thread, struct span message);
/* The same, on the session's own stderr. */
void tell_session(struct span message);
