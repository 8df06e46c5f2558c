/* A signal can interrupt a call in the moment before the shim receives it. Unless its handler asked
 * for restarts, the call then fails with EINTR, which no program expects of `unlink`. The shim
 * hears of a traced thread's signal first, and can have the call made again after the handler. */
#pragma once

#include "shell-shim/plan.h"

/* ERESTARTNOINTR, which the kernel acts on and no program sees. */
enum {
    RESTART_CALL = 513
};

/* What aarch64 must remember from one stop of a thread to its next. All zero for nothing. */
struct restart {
    uint64_t instruction;
    uint64_t first_argument;
};

/* Whether so many calls go to the shim that it should trace every thread for this. */
bool restart_wants_all_traced(const struct plan *plan);
/* At each stop of a traced thread. */
void restart_on_stop(const struct plan *plan, pid_t thread, bool is_for_signal,
                     struct restart *pending);
