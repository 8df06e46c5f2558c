/* How the fields of `http:request` and `net:connect` are spelt. */
#pragma once

#include "policy-lang/policy.h"

struct literal_fix spelling_review_network(struct literal literal, struct arena *arena);
