#include "broker/config/file_policy.h"

#include "broker/config/settings.h"

const char *const file_actions[FILE_ACCESS_COUNT] = {
    [FILE_READ] = FS_READ, [FILE_WRITE] = FS_WRITE, [FILE_DELETE] = FS_DELETE};

struct file_rules file_policy_rules(const struct policy *policy, const struct workspace *workspace)
{
    struct file_rules rules = {.workspace = workspace->root, .home = workspace->home};
    for (size_t access = 0; access < FILE_ACCESS_COUNT; access++)
        rules.of[access] = *policy_file_patterns(policy, file_actions[access]);
    return rules;
}

static bool check_reads(const struct policy *policy, struct error *err)
{
    static const char *const unknown[] = {"caller", "ancestors", "ancestor_effects",
                                          "ancestor_ids"};
    const struct policy_rule *rule = policy_rule_forbidding(policy, FS_READ);
    if (rule)
        return fail(err,
                    "%s:%d: Weir cannot enforce a `forbid` of " FS_READ ", since a read is "
                    "recorded once it has happened. To keep a file from the sandbox, add it to "
                    "\"files.hide\" in " SETTINGS_FILE ". To refuse what follows a read, look back "
                    "at it: `formerly within 1d Action::\"" FS_READ "\"::allowed{ ... }`",
                    rule->file, rule->line);
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        if ((rule = policy_rule_matching(policy, FS_READ, unknown[i])))
            return fail(err,
                        "%s:%d: Weir cannot enforce a rule on the `%s` of an " FS_READ ", since "
                        "the kernel does not say which program read a file. Take that field out; "
                        "`callerResource: resource` narrows the pattern to this session",
                        rule->file, rule->line, unknown[i]);
    }
    return true;
}

bool file_policy_check(const struct policy *policy, const struct workspace *workspace,
                       struct error *err)
{
    (void)workspace;
    return check_reads(policy, err);
}
