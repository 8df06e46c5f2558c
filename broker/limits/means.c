#include "broker/limits/means.h"

#include "broker/limits/delegation.h"
#include "shell-shim/limits/headcount.h"

static struct means for_processes(int64_t most)
{
    switch (headcount_means(most)) {
    case BY_RLIMIT:
        return (struct means){"an rlimit"};
    case BY_PID_MAX:
        return (struct means){"the size of the sandbox's PID namespace"};
    case BY_WATCHDOG:
        break;
    }
    return (struct means){"a watchdog, since no rlimit binds root", true};
}

static struct means find(const struct isolation *isolation, enum ceiling ceiling,
                         struct arena *arena)
{
    if (ceiling == CEILING_TIME)
        return (struct means){"a timer"};
    if (ceiling == CEILING_DISK)
        return (struct means){"a count of what the session adds, on the host"};
    if (ceiling == CEILING_LOG)
        return (struct means){"a count of what the session records"};
    if (isolation->is_vm)
        return (struct means){ceiling == CEILING_PROCESSES ? "a cgroup in the microVM"
                                                           : "the microVM's size"};
    if (ceiling == CEILING_CPUS)
        return (struct means){"processor affinity"};
    const char *cgroup = delegation_is_wanted(&isolation->ceilings) ? delegation_find(arena) : NULL;
    if (cgroup)
        return (struct means){arena_printf(arena, "a cgroup in %s", cgroup)};
    if (ceiling == CEILING_PROCESSES)
        return for_processes(isolation->ceilings.most[ceiling]);
    return (struct means){isolation->ceilings.asked[ceiling]
                              ? "a watchdog and sized tmpfs; a delegated cgroup would be exact"
                              : "a watchdog and sized tmpfs",
                          true};
}

struct means means_of(const struct isolation *isolation, enum ceiling ceiling, struct arena *arena)
{
    const struct ceilings *ceilings = &isolation->ceilings;
    if (!ceilings->most[ceiling])
        return (struct means){arena_printf(arena, "%s: none", ceiling_name(ceiling))};
    struct means means = find(isolation, ceiling, arena);
    cleanup_buffer struct buffer amount = {0};
    ceiling_add_amount(&amount, ceiling, ceilings->most[ceiling]);
    return (struct means){arena_printf(arena, "%s: %s%s, enforced by %s", ceiling_name(ceiling),
                                       buffer_string(&amount),
                                       ceilings->asked[ceiling] ? "" : " (the default)",
                                       means.description),
                          means.can_overshoot && ceilings->asked[ceiling]};
}
