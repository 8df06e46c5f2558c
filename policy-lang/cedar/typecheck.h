/* Checks a rule's types once for each action, principal type and resource type. A part that cannot
 * be reached for an action, because of the scope, an `action ==` or a `has`, is not checked for it.
 */
#pragma once

#include "policy-lang/syntax/syntax.h"

/* Sets `applies[action]` unless the rule is false for every request of that action. Its names and
 * formulas must be resolved. */
void typecheck_rule(struct compiler *compiler, const struct rule *rule, bool *applies);
