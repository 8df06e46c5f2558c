/* Which way a part of a temporal condition moves the whole. It works before and after resolving. */
#pragma once

#include "policy-lang/syntax/tree.h"

/* 1 if a true or greater `node->children[index]` can only make `node` true or greater, -1 if false
 * or less, and 0 if that is not known. `block` is the nearest `exists` around, else the whole. */
int trend_of_child(const struct node *node, size_t index, const struct node *block);
