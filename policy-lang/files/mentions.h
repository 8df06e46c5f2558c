/* Which files a policy's rules mention, found from their text. */
#pragma once

#include "policy-lang/compiled.h"

/* Whether it spells out the action, other than in a temporal block. */
bool condition_names(const struct node *condition, const struct schema_action *action);

/* Sets the `paths` of each action on files. */
void policy_find_mentions(struct policy *policy);
