/* The second lock on exec, behind the shim's filter: BPF programs in the guest's kernel. */
#pragma once

#include "common/error.h"

/* For the plan's `exec_lock` and `exit_notes`. */
struct lock_maps {
    int passes, exit_notes;
};

/* From now on, only a task that a child of init traces can exec, and it is killed unless its tracer
 * then gives it a token.
 *
 * Fails in any process but pid 1. Descriptors 0 to 2 must be open. The lock lasts as long as other
 * descriptors that this leaves open, so init must close none that it did not open itself. A thread
 * that takes no signals may outlast the call for a moment.
 */
bool lock_load(struct lock_maps *maps, struct error *err) MUST_CHECK;
