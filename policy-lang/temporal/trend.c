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
           same_variable(node, variable);
}

enum {
    RISES = 1,
    FALLS = 2,
};

/* For one that names a count or sum: the ways in which the comparisons with it move `node`. The one
 * that gives it its value, `naming`, moves nothing. */
static unsigned moves_of_variable(const struct node *node, const struct node *variable,
                                  const struct node *naming)
{
    unsigned moves = 0;
    for (size_t i = 0; node != naming && i < node->count; i++) {
        if (node->kind == NODE_COMPARE && is_variable(node->children[i], variable)) {
            int trend = trend_of_side(node, i);
            moves |= (trend >= 0 ? RISES : 0) | (trend <= 0 ? FALLS : 0);
        } else {
            moves |= moves_of_variable(node->children[i], variable, naming);
        }
    }
    return node->kind == NODE_NOT && (moves == RISES || moves == FALLS) ? moves ^ (RISES | FALLS)
                                                                        : moves;
}

int trend_of_child(const struct node *node, size_t index, const struct node *block)
{
    if (node->kind != NODE_COMPARE)
        return node->kind == NODE_NOT ? -1 : 1;
    const struct node *other = node->children[!index];
    if (node->comparison != EQUAL || other->kind != NODE_VARIABLE)
        return trend_of_side(node, index);
    unsigned moves = moves_of_variable(block, other, node);
    return (moves == RISES) - (moves == FALLS);
}
