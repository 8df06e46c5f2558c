#include "policy-lang/temporal/trend.h"

static int trend_of_side(const struct node *compare, size_t side)
{
    const struct node *other = compare->children[!side];
    if (comparison_orders(compare->comparison))
        return (compare->comparison & GREATER ? 1 : -1) * (side ? -1 : 1);
    if (other->kind != NODE_LITERAL || other->value.type != VALUE_LONG)
        return 0;
    return (compare->comparison == EQUAL) == (other->value.number != 0) ? 1 : -1;
}

static bool is_variable(const struct node *node, const struct node *variable)
{
    return node->kind == NODE_VARIABLE && node->slot == variable->slot &&
           node->expansion == variable->expansion && span_equal(node->name, variable->name);
}

/* For one that names a count or sum, by the first comparison that has a trend. */
static int trend_of_variable(const struct node *node, const struct node *variable)
{
    for (size_t i = 0; i < node->count; i++) {
        const struct node *child = node->children[i];
        int trend = node->kind == NODE_COMPARE && is_variable(child, variable)
                        ? trend_of_side(node, i)
                        : trend_of_variable(child, variable);
        if (trend)
            return node->kind == NODE_NOT ? -trend : trend;
    }
    return 0;
}

int trend_of_child(const struct node *node, size_t index, const struct node *block)
{
    if (node->kind != NODE_COMPARE)
        return node->kind == NODE_NOT ? -1 : 1;
    const struct node *other = node->children[!index];
    return node->comparison == EQUAL && other->kind == NODE_VARIABLE
               ? trend_of_variable(block, other)
               : trend_of_side(node, index);
}
