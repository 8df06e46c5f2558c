/* The unpacker parses a stranger's archives, so it gives up all that it can. */
#pragma once

#include "common/error.h"

/* Makes `destination` the process's root, and takes away its other files, the network and the means
 * to start programs. Returns `source`, a file or folder, opened on a read-only mount of its own. */
int confine_unpacker(const char *source, const char *destination, struct error *err);
