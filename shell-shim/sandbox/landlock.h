/* Landlock repeats what the mounts enforce, and covers files reached through a descriptor. */
#pragma once

#include "common/error.h"
#include "shell-shim/plan.h"

/* The version of the kernel's Landlock, 0 if it has none that Weir can use, or -1 after a fault. */
int landlock_version(void);
/* Whether that version decides which Unix sockets a process can send to. */
bool landlock_covers_unix_sockets(int version);

/* Confines the calling thread, inside the finished sandbox. */
bool landlock_confine(const struct plan *plan, int version, struct error *err) MUST_CHECK;
