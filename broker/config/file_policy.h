/* What a policy's rules on files ask of a sandbox, and whether one can do that. */
#pragma once

#include "broker/workspace.h"
#include "policy-lang/policy.h"

#define FS_READ "fs:read"
#define FS_WRITE "fs:write"
#define FS_DELETE "fs:delete"

extern const char *const file_actions[FILE_ACCESS_COUNT];

static inline bool is_file_action(const char *action)
{
    return starts_with(action, "fs:");
}

/* It borrows from both, and is not to be freed. */
struct file_rules file_policy_rules(const struct policy *policy, const struct workspace *workspace);

/* Fails if a rule could not be enforced as it is written. */
bool file_policy_check(const struct policy *policy, const struct workspace *workspace,
                       struct error *err) MUST_CHECK;

/* Whether all that `wanted` selects is sure to be selected by `had`. */
bool file_patterns_cover(const struct file_patterns *had, const struct file_patterns *wanted);
/* For a reload. Fails unless a sandbox that was built for `watched` can enforce the policy. */
bool file_policy_check_watched(const struct policy *policy, const struct file_rules *watched,
                               struct error *err) MUST_CHECK;

/* Whether it starts as a path in the workspace or at home is spelt. */
bool file_policy_is_relative(const char *text);
/* Advises on what the `path` of an action on files never holds. */
struct literal_fix file_policy_review_path(struct literal literal, const char *text,
                                           struct arena *arena);
