#include "shell-shim/limits/processors.h"

#include <sys/param.h>

#include "shell-shim/process/inspect.h"

bool processors_choose(struct plan *plan, struct error *err)
{
    int64_t wanted = plan->ceilings.most[CEILING_CPUS];
    if (!wanted)
        return true;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return fail_errno(err, "cannot enforce \"limits.cpus\"");
    /* Being started on fewer would not keep the sandbox from asking for more. */
    if (wanted >= sysconf(_SC_NPROCESSORS_CONF))
        return true;
    /* The scheduler has put this process where there is room, which spreads sessions out. */
    int first = sched_getcpu();
    for (int i = 0; i < CPU_SETSIZE && wanted; i++) {
        int processor = (MAX(first, 0) + i) % CPU_SETSIZE;
        if (CPU_ISSET(processor, &allowed)) {
            CPU_SET(processor, &plan->processors);
            wanted--;
        }
    }
    return true;
}

bool processors_confine(const struct plan *plan, struct error *err)
{
    return !processors_are_limited(plan) ||
           sched_setaffinity(0, sizeof plan->processors, &plan->processors) == 0 ||
           fail_errno(err, "cannot enforce \"limits.cpus\"");
}

static int set_affinity(const struct plan *plan, const struct call *call)
{
    pid_t target = (pid_t)call->args[0] ?: call->thread;
    cpu_set_t wanted = {0};
    if (!memory_read(call->thread, call->args[2], &wanted,
                     MIN((uint32_t)call->args[1], sizeof wanted)) ||
        !call_is_waiting(call))
        return EFAULT;
    if (tgkill(getpid(), target, 0) == 0)
        return EPERM;
    CPU_AND(&wanted, &wanted, &plan->processors);
    return sched_setaffinity(target, sizeof wanted, &wanted) == 0 ? 0 : errno;
}

void processors_on_set_affinity(const struct plan *plan, const struct call *call)
{
    call_answer(call, set_affinity(plan, call));
}
