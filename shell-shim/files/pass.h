/* One attempt by the clerk at a change: it finds the files, works out which actions the change
 * amounts to, and makes it if all of those have been allowed. No other change is made meanwhile. */
#pragma once

#include "shell-shim/files/aliases.h"
#include "shell-shim/files/place.h"
#include "shell-shim/files/writers.h"

struct pass {
    const struct plan *plan;
    struct aliases *aliases;
    struct writers *writers;
    struct timespec began; /* the sandbox */
    struct change *change;
    struct walker walker;

    struct arena arena;
    struct place source;
    struct place target;
    const char *source_path; /* these two are set if a rule could care */
    const char *target_path;
    string_vec arrivals; /* files that get a mentioned name, and had none */
    int opened;          /* result: for the caller, or -1 */
};

/* Set the members up to `walker`. Sets the change's `state` and `failure`, but answers nobody. */
void pass_run(struct pass *pass);

/* Its steps, which return an errno. */
int needs_find(struct pass *pass);
/* Why the kernel is certain to refuse the change, which then is no action. */
int failure_foresee(const struct pass *pass);
int change_perform(struct pass *pass);

/* Whether the open could alter or make a regular file. */
bool pass_opens_to_write(const struct pass *pass);
/* Whether the rename is between two names of one file, and so does nothing. */
bool pass_renames_in_vain(const struct pass *pass);
