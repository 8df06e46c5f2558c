/* Lets one thread of a process exec at a time. A thread in exec holds a lock until the other
 * threads are gone, which the shim must reap if it traces them. Attaching to one waits for that
 * same lock. */
#pragma once

#include "shell-shim/process/notify.h"

struct calls {
    VEC(struct call) all;
};

struct flights {
    /* Execs that may still be in the kernel. A failed one stays until its thread next stops. */
    VEC(struct flight) open;
};

/* Returns the caller's process, or 0 if the call has been kept until a sibling's exec is over. */
pid_t flights_admit(struct flights *flights, const struct call *call);
void flights_begin(struct flights *flights, pid_t thread, pid_t process);
/* When `pid` has stopped or ended; `all_threads` if that was an exec or an end. Moves the calls
 * that were kept to `released`. */
void flights_end(struct flights *flights, pid_t pid, bool all_threads, struct calls *released);

bool flights_keep_calls(const struct flights *flights);
/* A thread that calls are kept for, whose exec is over but which cannot stop: it has exited, or
 * waits where only a kill would wake it. Returns 0 if there is none. */
pid_t flights_find_over(const struct flights *flights);
