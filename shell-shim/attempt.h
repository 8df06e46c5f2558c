/* An exec as its caller's memory shows it, before the kernel has copied it. That memory can change
 * at any moment, so nothing may run on the strength of this alone. */
#pragma once

#include "common/arena.h"
#include "shell-shim/notify.h"

/* As much of the path as can be read. */
const char *attempt_path(const struct call *call, struct arena *arena);

/* Reads at least one argument, and at most a few kilobytes. Returns whether that was all. */
bool attempt_arguments(const struct call *call, const char ***argv, size_t *argc,
                       struct arena *arena);
