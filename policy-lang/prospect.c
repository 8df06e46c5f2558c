/* Whether a request of which only a part is known could ever be allowed. */
#include "policy-lang/compiled.h"

/* The values that a condition may have. With neither, it is sure to fail. */
struct prospect {
    bool may_hold;
    bool may_not;
};

static const struct prospect either = {true, true};

static bool is_input(const struct node *node)
{
    return node->kind == NODE_ATTRIBUTE && span_is(node->name, "input") &&
           node->children[0]->kind == NODE_CONTEXT;
}

/* A field that the action never has is known to be missing. */
static bool field_is_known(const struct evaluation *evaluation, struct span name)
{
    const struct event *event = evaluation->event;
    const struct type *context = evaluation->schema->actions[event->action].context;
    return value_field(value_field(event->context, SPAN("input")), name).type != VALUE_ABSENT ||
           !type_attribute(type_attribute(context, SPAN("input"))->type, name);
}

static bool is_known(const struct evaluation *evaluation, const struct node *node)
{
    if (node->kind == NODE_CONTEXT || node->kind == NODE_RESOURCE || node->kind == NODE_TEMPORAL)
        return false;
    if (node->kind == NODE_ATTRIBUTE && is_input(node->children[0]))
        return field_is_known(evaluation, node->name);
    if (node->kind == NODE_HAS && is_input(node->children[0]))
        return field_is_known(evaluation, node->path.items[0]);
    if (node->kind == NODE_IS && node->count == 1 && node->children[0]->kind == NODE_RESOURCE)
        return true;
    for (size_t i = 0; i < node->count; i++)
        if (!is_known(evaluation, node->children[i]))
            return false;
    return true;
}

static struct prospect prospect_of(struct evaluation *evaluation, const struct node *node);

static struct prospect negated(struct prospect prospect, bool negate)
{
    return negate ? (struct prospect){prospect.may_not, prospect.may_hold} : prospect;
}

/* An `||` is an `&&` with its operands and its value negated. */
static struct prospect prospect_of_chain(struct evaluation *evaluation, const struct node *node)
{
    struct prospect all = {.may_hold = true};
    for (size_t i = 0; i < node->count; i++) {
        struct prospect one =
            negated(prospect_of(evaluation, node->children[i]), node->kind == NODE_OR);
        all = (struct prospect){all.may_hold && one.may_hold, all.may_not || one.may_not};
    }
    return negated(all, node->kind == NODE_OR);
}

static struct prospect prospect_of_choice(struct evaluation *evaluation, const struct node *node)
{
    struct prospect test = prospect_of(evaluation, node->children[0]), then = {0}, otherwise = {0};
    if (test.may_hold)
        then = prospect_of(evaluation, node->children[1]);
    if (test.may_not)
        otherwise = prospect_of(evaluation, node->children[2]);
    return (struct prospect){then.may_hold || otherwise.may_hold,
                             then.may_not || otherwise.may_not};
}

static struct prospect prospect_of(struct evaluation *evaluation, const struct node *node)
{
    if (node->kind == NODE_AND || node->kind == NODE_OR)
        return prospect_of_chain(evaluation, node);
    if (node->kind == NODE_NOT)
        return negated(prospect_of(evaluation, node->children[0]), true);
    if (node->kind == NODE_IF)
        return prospect_of_choice(evaluation, node);
    if (!is_known(evaluation, node))
        return either;
    bool holds = evaluate_condition(evaluation, node);
    if (!take_pointer(&evaluation->fault))
        return (struct prospect){holds, !holds};
    return evaluation->work < 0 ? either : (struct prospect){0};
}

bool condition_may_hold(struct evaluation *evaluation, const struct node *condition)
{
    return prospect_of(evaluation, condition).may_hold;
}

bool probe_is_open(const struct evaluation *evaluation, const struct probe *probe)
{
    return probe->source != PROBE_EXPRESSION || !is_known(evaluation, probe->node);
}

bool policy_may_allow_for(const struct policy *policy, const struct event *partial,
                          struct arena *arena)
{
    struct evaluation evaluation = {policy->schema, partial, arena, WORK_LIMIT};
    struct rule_list rules = find_rules(policy, &(struct lookup){&evaluation, probe_is_open});
    bool permitted = policy->schema->actions[partial->action].on_file;
    VEC_EACH (item, &rules) {
        const struct rule *rule = *item;
        if (!rule->about.forbid)
            permitted = permitted || condition_may_hold(&evaluation, rule->condition);
        else if (!rule->about.ask && !prospect_of(&evaluation, rule->condition).may_not)
            return false;
    }
    return permitted;
}
