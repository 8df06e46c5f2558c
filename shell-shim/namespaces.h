#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "shell-shim/plan.h"

/* As fork, but the child is pid 1 of new user and pid namespaces. The caller must have no other
 * threads. */
pid_t namespaces_fork(struct error *err);

/* In that child, since they take long to make: enters new mount, network, IPC and UTS namespaces,
 * and shows its parent's identity as `inner`. What the host mounts still appears there. */
bool namespaces_enter(struct identity parent, struct identity inner, struct error *err) MUST_CHECK;
/* Stops that, and enters a cgroup namespace. It comes after the plan, whose making can set off
 * automounts and move Weir's processes to another cgroup. */
bool namespaces_seal(struct error *err) MUST_CHECK;

/* In new user and mount namespaces: shows the identity `parent` as `inner`, and makes the mounts
 * its own. */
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
/* Lets no exec by the calling thread, or what it starts, give any but those. It keeps its own. */
bool capabilities_bound(unsigned keep, struct error *err) MUST_CHECK;
/* As capabilities_limit, for good: no exec gives it others, even as root. */
bool capabilities_give_up(unsigned keep, struct error *err) MUST_CHECK;
/* Gives up all, but that `dormant` ones stay permitted, and not in effect, until the next exec. */
bool capabilities_give_up_at_exec(unsigned dormant, struct error *err) MUST_CHECK;
