/* Resolves a formula's conditions: checks the role and type of each operator's parts. */
#include "policy-lang/temporal/formula.h"

#include <sys/param.h>

#include "policy-lang/temporal/resolver.h"

static void resolve_condition(struct resolver *resolver, struct node *node);

static void resolve_summand(struct resolver *resolver, struct node *summand, slot_set declared)
{
    const struct type *type = resolve_term(resolver, summand);
    if (summand->kind != NODE_VARIABLE || !(summand->free & declared)) {
        refuse(resolver->compiler, summand->place,
               "a sum adds up one of its own variables\nlist this one after `for`");
        return;
    }
    resolver_require(resolver, summand, type, &type_long);
    resolver->slots[summand->slot].summed = true;
}

/* Dogwood leaves out an amount that is no Long, which is just when `amount <= amount` is false. */
static void skip_other_amounts(struct compiler *compiler, struct node *sum)
{
    struct node *amount = sum->children[0], *body = node_last(sum);
    struct node *test = compare_nodes(compiler, amount, LESS_OR_EQUAL, amount);
    sum->children[sum->count - 1] = NODE_OF(compiler, NODE_AND, body->place, body, test);
    node_last(sum)->free = body->free;
}

/* An `exists`, a `count` or a `sum`. */
static void resolve_scope(struct resolver *resolver, struct node *node)
{
    size_t first = node->kind == NODE_SUM ? 1 : 0;
    slot_set declared = 0;
    for (size_t i = first; i + 1 < node->count && !resolver->compiler->failed; i++) {
        declared |= resolver_declare(resolver, node->children[i]);
        for (size_t j = first; j < i; j++)
            if (same_variable(node->children[i]->children[0], node->children[j]->children[0]))
                refuse(resolver->compiler, node->children[i]->place,
                       "this variable is listed twice");
    }
    if (node->kind == NODE_SUM)
        resolve_summand(resolver, node->children[0], declared);
    resolve_condition(resolver, node_last(node));
    if (node->kind == NODE_SUM && resolver->formula->standard &&
        node->children[0]->free & node_last(node)->free & resolver->maybe_not_long)
        skip_other_amounts(resolver->compiler, node);
    node->free = node_last(node)->free & ~declared;
    resolver->in_scope &= ~declared;
}

slot_set aggregate_slots(const struct node *aggregate)
{
    slot_set slots = 0;
    for (size_t i = 0; i < aggregate->count; i++)
        if (aggregate->children[i]->kind == NODE_BINDER)
            slots |= aggregate->children[i]->children[0]->free;
    return slots;
}

static const struct type *resolve_operand(struct resolver *resolver, struct node *node)
{
    if (!is_aggregate(node))
        return resolve_term(resolver, node);
    resolve_scope(resolver, node);
    return &type_long;
}

/* Dogwood's timepoints are only equal or not. */
static void refuse_timepoint_order(struct resolver *resolver, struct node *node)
{
    if (validates(resolver))
        refuse(resolver->compiler, node->place,
               "Dogwood's timepoints have no order\nto say that one event came before another, "
               "nest one `formerly` in another");
    node->comparison = LESS;
    struct node *order = arena_new(resolver->compiler->arena, struct node, 1);
    *order = *node;
    struct node *nothing = no_value(resolver->compiler, node->place);
    *node = *NODE_OF(resolver->compiler, NODE_AND, order->place, order,
                     compare_nodes(resolver->compiler, nothing, EQUAL, nothing));
    node->free = order->free;
}

/* Entities of any two types may be compared, unless one could give a variable its value. */
static void check_equality(struct resolver *resolver, struct node *const sides[2],
                           const struct type *const types[2])
{
    bool any_entity = resolver->formula->standard &&
                      is_declared(resolver, sides[0]) == is_declared(resolver, sides[1]);
    if (any_entity && types[0]->kind == VALUE_ENTITY && types[1]->kind == VALUE_ENTITY)
        return;
    if (is_of_request(resolver, sides[0]) && is_of_request(resolver, sides[1]))
        vec_push(&resolver->demands, (struct demand){sides[1], NULL, sides[0], true});
    for (int side = 2; side-- > 0;) {
        if (any_entity && is_of_request(resolver, sides[side]))
            vec_push(&resolver->demands, (struct demand){sides[side], types[!side], NULL, true});
        else
            resolver_require(resolver, sides[side], types[side], types[!side]);
    }
}

static void resolve_comparison(struct resolver *resolver, struct node *node)
{
    struct node *const *sides = node->children;
    /* No comparison with a wildcard holds, and an order cannot pass for a binding. */
    if (sides[0]->kind == NODE_WILDCARD || sides[1]->kind == NODE_WILDCARD)
        node->comparison = LESS;
    const struct type *types[2];
    for (int side = 0; side < 2; side++)
        types[side] = resolve_operand(resolver, sides[side]);
    node->free = sides[0]->free | sides[1]->free;
    if (!comparison_orders(node->comparison))
        check_equality(resolver, sides, types);
    else if (resolver->formula->standard &&
             (types[0] == &type_timepoint || types[1] == &type_timepoint))
        refuse_timepoint_order(resolver, node);
    else
        for (int side = 0; side < 2; side++)
            resolver_require(resolver, sides[side], types[side],
                             types[0] == &type_timepoint ? &type_timepoint : &type_long);
}

static void check_window(struct compiler *compiler, struct node *window)
{
    if (window->kind != NODE_WINDOW)
        refuse(compiler, window->place, "expected a window\nwrite it like 30s, 15m, 1h or 7d");
    else if (!window->value.number && compiler->standard && !compiler->lax)
        refuse(compiler, window->place, "in Dogwood, a window is at least 1s");
    else if (window->value.number > compiler->schema->max_window && !compiler->lax)
        refuse(compiler, window->place, "a window is at most %s%s",
               window_describe(compiler->arena, compiler->schema->max_window),
               compiler->standard ? "\nthe event schema's `max_window` can allow more" : "");
    else
        window->value.number = MIN(window->value.number, LONGEST_WINDOW);
}

static void resolve_tp(struct resolver *resolver, struct node *node)
{
    struct node *variable = node->children[0];
    const struct type *type = resolve_term(resolver, variable);
    if (!is_declared(resolver, variable) || (type != &type_timepoint && validates(resolver)))
        refuse(resolver->compiler, variable->place,
               "`tp` needs a variable that is declared as a Timepoint");
    node->free = variable->free;
}

static void resolve_condition(struct resolver *resolver, struct node *node)
{
    resolver_count(resolver, node);
    size_t first = 0;
    switch (node->kind) {
    case NODE_FORMERLY:
    case NODE_PREVIOUS:
    case NODE_SINCE:
        check_window(resolver->compiler, node->children[first++]);
        __attribute__((fallthrough));
    case NODE_AND:
    case NODE_NOT:
        for (size_t i = first; i < node->count && !resolver->compiler->failed; i++) {
            resolve_condition(resolver, node->children[i]);
            node->free |= node->children[i]->free;
        }
        break;
    case NODE_EXISTS:
        resolve_scope(resolver, node);
        break;
    case NODE_TP:
        resolve_tp(resolver, node);
        break;
    case NODE_PREDICATE:
        resolve_event(resolver, node);
        break;
    case NODE_COMPARE:
        resolve_comparison(resolver, node);
        break;
    default:
        refuse(resolver->compiler, node->place.call ? node->place.call->place : node->place, "%s",
               is_aggregate(node)
                   ? "this is a number, not a condition\ncompare it, as in `(count...) >= 10`"
                   : "expected a condition\nan event pattern is written "
                     "`Action::\"name\"::kind{ field: value }`");
    }
}

int64_t formula_horizon_of(const struct node *node)
{
    int64_t longest = 0;
    for (size_t i = 0; i < node->count; i++) {
        int64_t part = formula_horizon_of(node->children[i]);
        longest = MAX(longest, part);
    }
    return longest + (is_past_operator(node) ? node_window(node) : 0);
}

static void check_horizon(struct compiler *compiler, const struct formula *formula)
{
    int64_t most = compiler->schema->max_horizon;
    if (most && formula->horizon > most && !compiler->lax)
        refuse(compiler, formula->condition->place,
               "its nested windows add up to %s, and the event schema's `max_horizon` is %s",
               window_describe(compiler->arena, formula->horizon),
               window_describe(compiler->arena, most));
}

struct formula *formula_resolve(struct compiler *compiler, struct node *condition)
{
    struct arena *arena = compiler->arena;
    struct formula *formula = arena_new(arena, struct formula, 1);
    *formula = (struct formula){condition, .standard = compiler->standard};
    struct resolver resolver = {compiler, formula};
    resolve_condition(&resolver, condition);
    if (!compiler->failed)
        formula_check_safety(compiler, formula);
    if (!compiler->failed)
        apply_partition(&resolver, condition);

    formula->slots = arena_copy(arena, resolver.slots, formula->slot_count, sizeof(struct slot));
    formula->vetted_count = resolver.vetted.count;
    formula->vetted =
        arena_copy(arena, resolver.vetted.items, resolver.vetted.count, sizeof(struct node *));
    formula->demand_count = resolver.demands.count;
    formula->demands =
        arena_copy(arena, resolver.demands.items, resolver.demands.count, sizeof(struct demand));
    free(resolver.vetted.items);
    free(resolver.demands.items);
    if (!compiler->failed) {
        formula->horizon = formula_horizon_of(condition);
        check_horizon(compiler, formula);
        formula_set_digest(formula);
    }
    return formula;
}
