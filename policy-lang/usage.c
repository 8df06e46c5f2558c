/* What a policy can allow and what it looks at, so that the broker does no work that no rule needs.
 */
#include "policy-lang/compiled.h"
#include "policy-lang/explain/reliance.h"

struct sought {
    size_t action;
    struct span path[2]; /* "input" and the field */
    bool of_request;     /* the rule decides requests for that action */
};

/* A depth is how many names of the sought path an expression spells from `context` on, or: */
enum {
    NO_PATH = -1,
    OTHER_PATH = -2,
};

static int follow(int depth, struct span name, const struct sought *sought)
{
    if (depth < 0 || depth == COUNT_OF(sought->path))
        return depth;
    return span_equal(name, sought->path[depth]) ? depth + 1 : OTHER_PATH;
}

static int depth_of(const struct node *node, const struct sought *sought)
{
    if (node->kind == NODE_CONTEXT)
        return 0;
    if (node->kind != NODE_ATTRIBUTE && node->kind != NODE_HAS)
        return NO_PATH;
    int depth = depth_of(node->children[0], sought);
    if (node->kind == NODE_ATTRIBUTE)
        return follow(depth, node->name, sought);
    VEC_EACH (name, &node->path)
        depth = follow(depth, *name, sought);
    return depth;
}

static bool predicate_reads(const struct node *predicate, const struct sought *sought)
{
    for (size_t i = 0; predicate_covers(predicate, sought->action) && i < predicate->count; i++) {
        int depth = 0;
        VEC_EACH (name, &predicate->children[i]->path)
            depth = follow(depth, *name, sought);
        if (depth >= 0)
            return true;
    }
    return false;
}

static bool reads(const struct node *node, const struct sought *sought)
{
    /* A path that stops short takes the whole record, and the field with it. */
    int depth = depth_of(node, sought);
    if (depth != NO_PATH)
        return depth >= 0 && sought->of_request;
    if (node->kind == NODE_PREDICATE)
        return predicate_reads(node, sought);
    for (size_t i = 0; node->kind == NODE_TEMPORAL && i < node->formula->slot_count; i++) {
        const struct node *source = node->formula->slots[i].source;
        if (source && reads(source, sought))
            return true;
    }
    for (size_t i = 0; i < node->count; i++)
        if (reads(node->children[i], sought))
            return true;
    return false;
}

bool policy_reads_input(const struct policy *policy, const char *action, const char *field)
{
    int index = schema_find_action(policy->schema, span_of(action));
    if (index < 0)
        return false;
    struct sought sought = {index, {SPAN("input"), span_of(field)}, .of_request = true};
    VEC_EACH (rule, &policy->actions[index].rules)
        if (reads((*rule)->condition, &sought))
            return true;
    /* A rule for any action may look back at this one's events. */
    sought.of_request = false;
    VEC_EACH (rule, &policy->program.rules)
        if (reads(rule->condition, &sought))
            return true;
    return false;
}

bool policy_rule_reads_input(const struct policy *policy, const struct policy_rule *rule,
                             const char *action, const char *field)
{
    int index = schema_find_action(policy->schema, span_of(action));
    return index >= 0 && expression_reads_input(
                             CONTAINER_OF(rule, const struct rule, about)->condition, index, field);
}

bool expression_reads_input(const struct node *node, size_t action, const char *field)
{
    return reads(node, &(struct sought){action, {SPAN("input"), span_of(field)}, true});
}

bool decision_reads_input(const struct policy *policy, const struct policy_decision *decision,
                          const char *action, const char *field)
{
    for (size_t i = 0; i < decision->rule_count; i++)
        if (policy_rule_reads_input(policy, decision->rules[i], action, field))
            return true;
    return false;
}

/* Only a pattern can read an output. */
static bool reads_output(const struct node *node, size_t action)
{
    bool covers = node->kind == NODE_PREDICATE && predicate_covers(node, action);
    for (size_t i = 0; i < node->count; i++) {
        const struct node *child = node->children[i];
        if (covers ? span_is(child->path.items[0], "output") && !span_is(child->path.items[1], "ok")
                   : reads_output(child, action))
            return true;
    }
    return false;
}

bool policy_reads_output(const struct policy *policy, const char *action)
{
    int index = schema_find_action(policy->schema, span_of(action));
    VEC_EACH (rule, &policy->program.rules)
        if (index >= 0 && reads_output(rule->condition, index))
            return true;
    return false;
}

bool policy_formula_reads(const struct policy *policy, size_t formula, const char *action,
                          const char *field)
{
    int index = schema_find_action(policy->schema, span_of(action));
    const struct node *condition = policy->formulas.items[formula].formula->condition;
    if (index < 0 || !field)
        return index >= 0 && reads_output(condition, index);
    return reads(condition, &(struct sought){index, {SPAN("input"), span_of(field)}});
}

bool policy_may_permit(const struct policy *policy, const char *action)
{
    int index = schema_find_action(policy->schema, span_of(action));
    if (index < 0)
        return false;
    VEC_EACH (rule, &policy->actions[index].rules)
        if (!(*rule)->about.forbid)
            return true;
    return false;
}

const struct policy_rule *policy_rule_forbidding(const struct policy *policy, const char *action)
{
    int index = schema_find_action(policy->schema, span_of(action));
    if (index < 0)
        return NULL;
    VEC_EACH (rule, &policy->actions[index].rules)
        if ((*rule)->about.forbid)
            return &(*rule)->about;
    return NULL;
}

static bool has_pattern(const struct node *node, const struct sought *sought)
{
    if (node->kind == NODE_PREDICATE)
        return node->event.action == sought->action && predicate_reads(node, sought);
    for (size_t i = 0; i < node->count; i++)
        if (has_pattern(node->children[i], sought))
            return true;
    return false;
}

const struct policy_rule *policy_rule_matching(const struct policy *policy, const char *action,
                                               const char *field)
{
    int index = schema_find_action(policy->schema, span_of(action));
    if (index < 0 || !policy->actions[index].first_naming)
        return NULL;
    VEC_EACH (rule, &policy->program.rules)
        if (has_pattern(rule->condition, &(struct sought){index, {SPAN("input"), span_of(field)}}))
            return &rule->about;
    return NULL;
}

bool policy_asks(const struct policy *policy)
{
    return policy->asks;
}

const struct policy_rule *policy_rule_at(const struct policy *policy, size_t index)
{
    return index < policy->program.rules.count ? &policy->program.rules.items[index].about : NULL;
}
