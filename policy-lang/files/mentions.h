/* Which files a policy's rules mention, found from their text. */
#pragma once

#include "policy-lang/compiled.h"

/* Whether it spells out the action, other than in a temporal block. */
bool condition_names(const struct node *condition, const struct schema_action *action);

/* Otherwise a catch-all would apply to just those files that other rules happen to mention. */
static inline bool rule_reaches(const struct rule *rule, const struct schema_action *action)
{
    return !action->on_file || condition_names(rule->condition, action);
}

/* Sets the `paths` of each action on files. */
void policy_find_mentions(struct policy *policy);
