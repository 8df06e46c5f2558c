/* How the kernel bounds the sandbox's processes and threads where there is no cgroup. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

enum headcount_means {
    BY_RLIMIT,   /* RLIMIT_NPROC, which counts within a user namespace but exempts root */
    BY_PID_MAX,  /* the number of ids that the PID namespace has */
    BY_WATCHDOG, /* nothing refuses a fork */
};

/* For this user and kernel, and a limit of `most`. */
enum headcount_means headcount_means(int64_t most);

/* For BY_RLIMIT. `most` includes the shim's threads. */
bool headcount_set_rlimit(pid_t pid, int64_t most, struct error *err) MUST_CHECK;
/* For BY_PID_MAX, in the shim: leaves `count` ids for what is started from now on. */
bool headcount_narrow_ids(int64_t count);
