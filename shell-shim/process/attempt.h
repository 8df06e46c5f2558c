/* A call as its caller's memory shows it, before the kernel has copied it. That memory can change
 * at any moment, so the kernel may not be left to act on the strength of this alone. */
#pragma once

#include "common/arena.h"
#include "shell-shim/process/notify.h"

/* As much of a path as can be read. */
const char *attempt_string(pid_t thread, uint64_t address, struct arena *arena);

/* Opens, with O_PATH, what `path` means to the thread, from its descriptor `dir` or AT_FDCWD. Links
 * in /proc are followed by their text, so the shim's own descriptors lead nowhere hidden. */
int attempt_open(pid_t thread, int dir, const char *path);

/* The rest are for an exec. */
/* Whether it only asks if the file could be run, as interpreters do from Linux 6.14. */
bool attempt_is_check(const struct call *call);
const char *attempt_path(const struct call *call, struct arena *arena);

/* Reads at least one argument, and at most a few kilobytes. Returns whether that was all. */
bool attempt_arguments(const struct call *call, const char ***argv, size_t *argc,
                       struct arena *arena);
