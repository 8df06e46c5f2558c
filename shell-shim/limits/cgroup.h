/* A cgroup v2 for the sandbox's processes, which holds them to `limits.memory` and
 * `limits.processes`. The shim stays outside it, so the kernel never kills or starves that. */
#pragma once

#include "common/error.h"
#include "shell-shim/plan.h"

#define CGROUP_CONTROLLERS "+memory +pids"

/* Sets the limits of the cgroup at `folder`, and opens its files. 0 is no limit. */
bool cgroup_open(struct cgroup_files *files, int folder, int64_t memory, int64_t processes,
                 struct error *err) MUST_CHECK;
void cgroup_close(struct cgroup_files *files);

bool cgroup_admit(const struct cgroup_files *files, pid_t pid, struct error *err) MUST_CHECK;

/* How often each limit has been hit. Until these are called, their files poll as POLLPRI. */
int64_t cgroup_count_killed(const struct cgroup_files *files);
int64_t cgroup_count_refused(const struct cgroup_files *files);
