/* Respells or refuses the programs, commands and effects in a policy that Weir never records. */
#pragma once

#include "broker/command/command.h"
#include "policy-lang/policy.h"

/* The check borrows `grammars`, and its advice may quote them. */
struct literal_check spelling_check(struct grammars *grammars);
/* The same, but it refuses a host, method, scheme or path that would be respelt. */
struct literal_check spelling_check_exactly(struct grammars *grammars);

/* For the reviews of each field. */

static inline struct literal_fix respell(const char *written, const char *recorded)
{
    return (struct literal_fix){.spelling = string_equal(written, recorded) ? NULL : recorded};
}

static inline struct literal_fix advise(const char *advice)
{
    return (struct literal_fix){.advice = advice};
}

/* Of a field that holds only `choices`, which advice calls `plural`. */
struct literal_fix review_choice(const char *name, struct string_list choices, const char *plural,
                                 struct arena *arena);
