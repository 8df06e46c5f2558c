/* An overlay does not keep what it was laid over, and only that tells a ref that the agent moved
 * from one that the user did. */
#pragma once

#include "broker/review/review.h"

/* Records the refs and settings of the workspace's repository, if it has one. Call for a new
 * review, before it is mounted. */
bool git_base_record(const struct review *review, struct error *err) MUST_CHECK;
/* Gives a fork its origin's. Both are reviews' folders. */
bool git_base_copy(const char *from, const char *to, struct error *err) MUST_CHECK;
