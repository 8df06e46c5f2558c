/* Matches text against the pattern of a `like`, and charges the work to an evaluation. */
#pragma once

#include "policy-lang/cedar/evaluate.h"

/* Whether `value` is a string that matches, or a set with one. */
bool value_like(struct evaluation *evaluation, const struct value *value, struct spans glob);
