/* The sandbox's part in `limits.disk`: what takes room faster than the broker can watch. */
#pragma once

#include "common/messages/channel.h"
#include "shell-shim/plan.h"
#include "shell-shim/process/notify.h"

/* Keeps any one file within a limit that was asked for, for this process and all that it starts.
 * A default does not, since programs make sparse files of terabytes. */
bool allocations_limit_files(const struct plan *plan, struct error *err) MUST_CHECK;

/* Answers a large `fallocate`, which could fill a disk in one step. */
void allocations_on_call(const struct plan *plan, const struct call *call, struct channel *broker);
