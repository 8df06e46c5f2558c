/* Readies the memory that a boot is sure to fill, while the VMM is still starting. */
#pragma once

#include <stdint.h>

/* `memory` is the guest's file, whose contents do not change. This only saves time, so a kernel
 * that cannot do it (before 6.1, or with no huge page free) is no failure. */
void huge_pages_for_boot(int memory, int64_t memory_bytes, int kernel);
