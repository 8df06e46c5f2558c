/* What the views say of a policy, since SQL cannot parse one: its rules, and where each of its
 * files lies in the text that the history keeps. */
#pragma once

#include "policy-lang/policy.h"

/* The body of its record. */
struct value outline_describe(const struct policy *policy, const struct policy_source *sources,
                              size_t count, struct arena *arena);
