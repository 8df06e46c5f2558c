/* Which action a process descends from. The action's id is kept in a resource limit that Linux has
 * ignored since 2.4: fork copies it, orphans keep it, and the filter lets only the shim change it.
 */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

#include "common/error.h"
#include "common/memory.h"

#define LINEAGE_LIMIT RLIMIT_LOCKS

static inline bool lineage_set(pid_t pid, int64_t action, struct error *err)
{
    return prlimit(pid, LINEAGE_LIMIT, &(struct rlimit){action, RLIM_INFINITY}, NULL) == 0 ||
           fail_errno(err, "cannot use the file lock limit (`ulimit -Hx` must be unlimited)");
}

static inline bool lineage_get(pid_t pid, int64_t *action, struct error *err)
{
    struct rlimit limit;
    if (prlimit(pid, LINEAGE_LIMIT, NULL, &limit) < 0)
        return fail_errno(err, "cannot tell which command started it");
    *action = limit.rlim_cur;
    return true;
}
