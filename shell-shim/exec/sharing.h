/* Whether a process's working directory is its own. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/* Fails if another process shares this one's working directory, as clone's CLONE_FS makes it. That
 * survives exec, and would let the other change the directory that was judged. It is slow. */
bool sharing_check(pid_t pid, struct error *err) MUST_CHECK;
