/* The set of flags on a command line. Set `arena`; all else starts as zeroes. */
#pragma once

#include "broker/command/command.h"

struct flags {
    struct arena *arena;
    void *tree;
    VEC(const char *) names;
};

void flags_add(struct flags *flags, struct span name);
/* The flag stays in the list but is no longer in force, as after --no-name, until added again. */
void flags_cancel(struct flags *flags, const char *name);
bool flags_any_in_force(const struct flags *flags, const struct string_list *names);
/* Returns each flag once, in order of appearance, and releases the set. */
struct string_list flags_finish(struct flags *flags);
