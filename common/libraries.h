/* Makes the libraries fail as Weir's own code does. */
#pragma once

#include <stddef.h>

/* Has jansson and libevent end the process when they run short, as Weir's own allocations do. Their
 * callers would otherwise go on with a member missing, or wait for an event that cannot come. */
void libraries_end_on_faults(void);
/* Their malloc from then on. */
void *allocate_for_library(size_t size);
