/* The shim builds a sandbox, is its pid 1, and turns its system calls into requests. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "shell-shim/plan.h"

/* A shim that waits for its plan, and meanwhile builds what every sandbox has. */
struct shim {
    pid_t pid; /* or 0 */
    int socket;
};

/* The sandbox ends when the calling thread does. The caller must have no other threads. `user` is
 * whom the caller appears as, or NULL for itself. */
bool shim_fork(struct shim *shim, const struct identity *user, struct error *err) MUST_CHECK;
/* Returns the socket, on which the shim then speaks protocol.h, and sets `*pid`. */
int shim_give_plan(struct shim *shim, const struct plan *plan, pid_t *pid, struct error *err);
/* Ends one that has been given no plan, if there is one. */
void shim_dismiss(struct shim *shim);

/* Forks one and gives it the plan. */
int shim_start(const struct plan *plan, pid_t *pid, struct error *err);
