/* Puts guards back as soon as their folders change. It is a thread of its own, so that nothing
 * which holds up the shim can leave a file unguarded. If it fails, it kills everything in the
 * sandbox, and raises SIGCHLD. */
#pragma once

#include <pthread.h>

#include "shell-shim/sandbox/guards.h"

struct keeper {
    struct guards *guards;
    pthread_mutex_t lock;
    _Atomic bool failed;
    struct error err;
};

/* SIGIO must be blocked. */
bool keeper_start(struct keeper *keeper, struct guards *guards, struct error *err) MUST_CHECK;
/* Once nothing runs: deals with what the last moments left, and tells of any failure. */
bool keeper_finish(struct keeper *keeper, struct error *err) MUST_CHECK;
