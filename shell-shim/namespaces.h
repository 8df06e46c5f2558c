#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "shell-shim/plan.h"

/* As fork, but the child is pid 1 of new user, mount, pid, network, IPC, UTS and cgroup namespaces.
 * The caller must have no other threads. */
pid_t namespaces_fork(struct error *err);

/* In that child: shows its parent's identity as `inner`, and makes its mounts its own. */
bool namespaces_set_up(struct identity parent, struct identity inner, struct error *err) MUST_CHECK;

/* Moves the caller, as the same user, into a new user namespace and those that `flags` name. It
 * must have no other threads. */
bool namespaces_become_owner(int flags, struct error *err) MUST_CHECK;

/* In that child too: blocks all signals, wipes the environment, arranges to die with the parent,
 * and closes each descriptor but the standard streams, the plan's and `kept`. */
bool namespaces_disown(const struct plan *plan, int kept, struct error *err) MUST_CHECK;

/* Leaves the calling thread only the capabilities in `keep`, a mask of bits. */
bool capabilities_limit(unsigned keep, struct error *err) MUST_CHECK;
/* Puts those of the calling thread's capabilities in effect, and returns the ones that were. */
unsigned capabilities_use(unsigned effective);
/* As capabilities_limit, for good: no exec gives it others, even as root. */
bool capabilities_give_up(unsigned keep, struct error *err) MUST_CHECK;
/* Gives up all, but that `dormant` ones stay permitted, and not in effect, until the next exec. */
bool capabilities_give_up_at_exec(unsigned dormant, struct error *err) MUST_CHECK;
