/* The verbs of `weir policy`. */
#include "broker/cli/cli.h"

const struct cli_command cli_policy_verbs[] = {
    {"check", "Find rules that cannot do what they say", .attempt = cli_policy_check},
    {"test", "Play scenarios against a policy, on a simulated clock", .attempt = cli_policy_test},
    {"replay", "Decide a trace, or a recorded history again", .attempt = cli_policy_replay},
    {"eval", "Decide one request, given as JSON", .attempt = cli_policy_eval},
    {"learn", "Draft a policy from a history", .attempt = cli_policy_learn},
    {"fmt", "Lay out policy files, keeping their comments", .attempt = cli_policy_fmt},
    {"schema", "Print the actions, fields and events", .attempt = cli_policy_schema},
    {0},
};

int cli_policy(char **argv)
{
    return cli_dispatch("weir policy", cli_policy_verbs, argv);
}
