/* A signal can interrupt a call in the moment before the shim receives it. Unless its handler asked
 * for restarts, the call then fails with EINTR, which no program expects of `unlink`. The shim
 * hears of a traced thread's signal first, and can have the call made again after the handler. */
#pragma once

#include "shell-shim/plan.h"

/* ERESTARTNOINTR, which the kernel acts on and no program sees. */
enum {
    RESTART_CALL = 513
};

/* Whether so many calls go to the shim that it should trace every thread for this. */
bool restart_wants_all_traced(const struct plan *plan);
/* While `thread` is stopped for a signal. */
void restart_unreceived_call(const struct plan *plan, pid_t thread);
