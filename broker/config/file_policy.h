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
