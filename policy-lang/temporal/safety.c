/* Dogwood's static rules, under which every condition has finitely many solutions that can be found
 * from left to right. */
#include "policy-lang/temporal/formula.h"

static const struct node *first_use(const struct node *node, slot_set slots)
{
    if (node->kind == NODE_VARIABLE)
        return node->free & slots ? node : NULL;
    const struct node *use = NULL;
    for (size_t i = 0; i < node->count && !use; i++)
        use = first_use(node->children[i], slots);
    return use;
}

/* For a part that only tests: all that it takes from outside must be known. */
static const struct node *demand(const struct formula *formula, const struct node *node,
                                 slot_set bound)
{
    if (node->free & ~bound)
        return first_use(node, node->free & ~bound);
    return first_unbound(formula, node, bound);
}

static bool is_declared_variable(const struct formula *formula, const struct node *node)
{
    return node->kind == NODE_VARIABLE && !(node->free & formula->request_slots);
}

static const struct node *unbound_in_comparison(const struct formula *formula,
                                                const struct node *node, slot_set bound)
{
    const struct node *left = node->children[0], *right = node->children[1];
    if (node->comparison == EQUAL &&
        !(is_declared_variable(formula, left) && is_declared_variable(formula, right))) {
        if (left->kind == NODE_VARIABLE && left->free & ~bound)
            return demand(formula, right, bound);
        if (right->kind == NODE_VARIABLE)
            return demand(formula, left, bound);
    }
    return demand(formula, left, bound) ?: demand(formula, right, bound);
}

const struct node *first_unbound(const struct formula *formula, const struct node *node,
                                 slot_set bound)
{
    const struct node *use = NULL;
    switch (node->kind) {
    case NODE_AND:
        for (size_t i = 0; i < node->count && !use; bound |= node->children[i++]->free)
            use = first_unbound(formula, node->children[i], bound);
        return use;
    case NODE_NOT:
        return demand(formula, node->children[0], bound);
    case NODE_SINCE:
        return first_unbound(formula, node->children[1], bound)
                   ?: demand(formula, node->children[2], bound | node->children[1]->free);
    case NODE_COMPARE:
        return unbound_in_comparison(formula, node, bound);
    case NODE_FORMERLY:
    case NODE_PREVIOUS:
    case NODE_EXISTS:
    case NODE_COUNT:
    case NODE_SUM:
        return first_unbound(formula, node_last(node), bound);
    default:
        return NULL;
    }
}

static bool varies(const struct formula *formula, const struct node *node)
{
    if (node->kind == NODE_PREDICATE || is_declared_variable(formula, node))
        return true;
    for (size_t i = 0; i < node->count; i++)
        if (varies(formula, node->children[i]))
            return true;
    return false;
}

static void require_varying(struct compiler *compiler, const struct formula *formula,
                            const struct node *node)
{
    if (!compiler->lax && !varies(formula, node))
        refuse(compiler, node->place,
               "this does not depend on any event\nmove it to a `when { ... }` clause");
}

static void check_parts(struct compiler *compiler, const struct formula *formula,
                        const struct node *node)
{
    bool has_body = is_past_operator(node) || node->kind == NODE_EXISTS || is_aggregate(node);
    if (has_body)
        require_varying(compiler, formula, node_last(node));
    if (node->kind == NODE_SINCE)
        require_varying(compiler, formula, node->children[1]);
    for (size_t i = 0; i < node->count; i++) {
        const struct node *part = node->children[i];
        if (part->kind == NODE_BINDER && !(part->children[0]->free & node_last(node)->free))
            refuse(compiler, part->children[0]->place,
                   "nothing gives `%.*s` its values\nuse it in a field's pattern or in `tp`",
                   SPAN_ARG(part->children[0]->name));
        check_parts(compiler, formula, part);
    }
}

void formula_check_safety(struct compiler *compiler, const struct formula *formula)
{
    const struct node *condition = formula->condition;
    for (size_t i = 0; condition->kind == NODE_AND && i < condition->count; i++)
        require_varying(compiler, formula, condition->children[i]);
    require_varying(compiler, formula, condition);
    check_parts(compiler, formula, condition);

    const struct node *use = first_unbound(formula, condition, formula->request_slots);
    if (use)
        refuse(compiler, use->place,
               "`%.*s` is used before anything gives it values\nfirst bind it with a field's "
               "pattern, `tp` or `==`, outside any `!` and not on the left of a `since`",
               SPAN_ARG(use->name));
}
