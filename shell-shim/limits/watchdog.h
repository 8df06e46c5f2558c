/* A thread of the shim that holds the sandbox to `limits.memory` where no cgroup does, and notices
 * when it has all the processes that it may. The nearer a limit is, the more often it looks. It
 * sleeps while nothing in the sandbox runs. */
#pragma once

#include <stdatomic.h>

#include "common/error.h"
#include "common/messages/ceilings.h"
#include "shell-shim/limits/folders.h"

#define FORKS_FAIL "that many processes and threads were running, so no more could start"
#define FOLDER_IS_FULL "%s is full; the files in /tmp, /dev/shm and home are kept in memory"

struct hit {
    enum ceiling ceiling;
    int64_t action; /* or 0 */
    char what[200];
};

enum watchdog_state {
    LOOKING,
    ROUSED, /* since its round began */
    DOZING,
};

struct watchdog {
    /* To be set before the start. */
    int64_t most_memory;
    int64_t most_threads; /* with the shim's own */
    struct folders *folders;
    atomic_bool must_stop_forks; /* the kernel does not; this one may be set later too */

    int hits[2]; /* a pipe of struct hit. Each is in it before anything is killed for it */
    _Atomic enum watchdog_state state;
    atomic_bool is_crowded; /* and has been reported so */
};

/* Every signal must be blocked. */
bool watchdog_start(struct watchdog *watchdog, struct error *err) MUST_CHECK;
/* Tells it that a program is starting. */
void watchdog_rouse(struct watchdog *watchdog);
/* For the shim's main thread: reports if the threads, with `unlisted` more, are all that there may
 * be. Returns that sum. */
int64_t watchdog_count_now(struct watchdog *watchdog, int64_t unlisted);
