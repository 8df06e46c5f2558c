/* A thread's capabilities. A set of them is a mask, such as `1 << CAP_SYS_PTRACE`. */
#pragma once

#include <linux/capability.h>

#include "common/error.h"

/* Leaves the calling thread only the capabilities in `keep`. */
bool capabilities_limit(unsigned keep, struct error *err) MUST_CHECK;
/* Puts those of the calling thread's capabilities in effect, and returns the ones that were. */
unsigned capabilities_use(unsigned effective);
/* Lets no exec by the calling thread, or what it starts, give any but those. It keeps its own. */
bool capabilities_bound(unsigned keep, struct error *err) MUST_CHECK;
/* As capabilities_limit, for good: no exec gives it others, even as root. */
bool capabilities_give_up(unsigned keep, struct error *err) MUST_CHECK;
/* Gives up all, but that `dormant` ones stay permitted, and not in effect, until the next exec. */
bool capabilities_give_up_at_exec(unsigned dormant, struct error *err) MUST_CHECK;
