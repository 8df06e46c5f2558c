/* The shim builds a sandbox, is its pid 1, and turns its system calls into requests. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "shell-shim/plan.h"

/* Forks the shim, which speaks protocol.h on the returned socket. The sandbox ends when the calling
 * thread does. The caller must have no other threads. */
int shim_start(const struct plan *plan, pid_t *pid, struct error *err);
