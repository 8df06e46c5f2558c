/* The guest's cgroup for the sandbox. A process is then killed before the guest runs out. */
#pragma once

#include "common/error.h"
#include "shell-shim/plan.h"

/* While booting, so that a template has it. */
bool limits_prepare(struct error *err) MUST_CHECK;
/* Sets `plan->cgroup`. */
bool limits_apply(struct plan *plan, struct error *err) MUST_CHECK;
