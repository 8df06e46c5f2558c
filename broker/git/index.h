/* Reads from git's index which folders `git status` would enter as repositories of their own. */
#pragma once

#include "common/error.h"

struct git_index_scan {
    void (*visit)(const char *path, void *context); /* told of each gitlink */
    void *context;
    bool every_entry; /* and of all other entries */
    /* Result: some gitlink had no name. The index is then a split one, and the name is that of an
     * entry in the shared index. */
    bool unnamed;
};

/* Stops quietly where the bytes stop making sense, as git would refuse such an index. */
bool git_index_scan(struct git_index_scan *scan, int fd, struct error *err) MUST_CHECK;
