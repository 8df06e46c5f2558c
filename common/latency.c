#include "common/latency.h"

#include <sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's sched_attr, which only newer C libraries declare. */
struct scheduling {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_nanoseconds;
    uint64_t deadline;
    uint64_t period;
};

void prefer_prompt_wakeups(void)
{
    struct scheduling own;
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) < 0 || own.policy != SCHED_OTHER)
        return;
    own.slice_nanoseconds = 200000;
    syscall(SYS_sched_setattr, 0, &own, 0);
}
