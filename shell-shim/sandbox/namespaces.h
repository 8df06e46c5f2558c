/* Makes the namespaces of a sandbox, and readies its first process. */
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

/* In the child of namespaces_fork: blocks all signals, wipes the environment, arranges to die with
 * the parent, and closes each descriptor but the standard streams, the plan's and `kept`. */
bool namespaces_disown(const struct plan *plan, int kept, struct error *err) MUST_CHECK;
