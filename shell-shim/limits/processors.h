/* `limits.cpus` under namespaces: the sandbox runs on that many processors and no others. */
#pragma once

#include "common/error.h"
#include "shell-shim/plan.h"
#include "shell-shim/process/notify.h"

/* Sets `plan->processors`, unless the machine has no more than the limit. */
bool processors_choose(struct plan *plan, struct error *err) MUST_CHECK;

static inline bool processors_are_limited(const struct plan *plan)
{
    return CPU_COUNT(&plan->processors) > 0;
}

/* The calling thread, and so all that it starts. */
bool processors_confine(const struct plan *plan, struct error *err) MUST_CHECK;
/* Answers sched_setaffinity as the kernel does in a cpuset. */
void processors_on_set_affinity(const struct plan *plan, const struct call *call);
