/* Which action a process descends from, and which run. Both are kept in a resource limit that Linux
 * has ignored since 2.4: fork copies it, orphans keep it, and the filter lets only the shim change
 * it. The soft limit is the action's id, and the hard one lies the run's id below infinity. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

#include "common/error.h"
#include "common/memory.h"

#define LINEAGE_LIMIT RLIMIT_LOCKS

/* `run` is 0 for what the session's own command starts. Once it is not, it cannot be taken back. */
static inline bool lineage_set(pid_t pid, int64_t action, int64_t run, struct error *err)
{
    return prlimit(pid, LINEAGE_LIMIT, &(struct rlimit){action, RLIM_INFINITY - run}, NULL) == 0 ||
           fail_errno(err, "cannot use the file lock limit (`ulimit -Hx` must be unlimited)");
}

/* `run` may be NULL. */
static inline bool lineage_get(pid_t pid, int64_t *action, int64_t *run, struct error *err)
{
    struct rlimit limit;
    if (prlimit(pid, LINEAGE_LIMIT, NULL, &limit) < 0)
        return fail_errno(err, "cannot tell which command started it");
    *action = limit.rlim_cur;
    if (run)
        *run = RLIM_INFINITY - limit.rlim_max;
    return true;
}
