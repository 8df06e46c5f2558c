/* Checks the names in a tree against the schema, and folds its constants. */
#pragma once

#include "policy-lang/syntax/tree.h"

/* Leaves each entity declared, each constructor and constant set a literal, each function with its
 * number of arguments, and each predicate with its `event`. */
void resolve_names(struct compiler *compiler, struct node *node);

/* A line for `refuse`, about a `name` that `record` lacks. */
const char *attribute_advice(struct compiler *compiler, const struct type *record,
                             struct span name);
