/* Reads from git's index which folders `git status` would enter as repositories of their own. */
#pragma once

#include "common/span.h"

/* Calls `visit` with the path of each gitlink, or of each entry if `every_entry`. Stops quietly
 * where the bytes stop making sense. Returns whether some gitlink had no name: the index is then a
 * split one, and the name is that of an entry in the shared index. */
bool git_index_scan(struct span index, bool every_entry,
                    void (*visit)(const char *path, void *context), void *context);
