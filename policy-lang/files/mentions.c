#include "policy-lang/files/mentions.h"

#include "common/order.h"
#include "policy-lang/cedar/function.h"
#include "policy-lang/cedar/scope.h"
#include "policy-lang/files/paths.h"

/* Past these, more paths are mentioned than need be. */
enum {
    MOST_REQUESTED = 256, /* each pattern on the request's own path gets a copy of them */
    TALLEST_TEST = 8, /* of an `if`. Both values of a test, at every level, take exponential time */
};

bool condition_names(const struct node *condition, const struct schema_action *action)
{
    if (condition->kind == NODE_LITERAL)
        return action_is_in(action, condition);
    for (size_t i = 0; condition->kind != NODE_TEMPORAL && i < condition->count; i++)
        if (condition_names(condition->children[i], action))
            return true;
    return false;
}

/* Conditions are looked at as they would be at one event, of which only the path is open. */
struct survey {
    struct arena *arena;
    const struct schema *schema;
    size_t action;
    size_t kind;
    bool unnoticed; /* as if no pattern that names the action fitted the event */
    const struct formula *formula;
    struct path_set requested; /* what the path of a request that the rule decides may be */
    VEC(struct path_term) found;
    VEC(const char *) tested; /* every glob that a path is held against */
};

static struct path_set all_if(bool possible)
{
    return possible ? all_paths : (struct path_set){0};
}

static struct path_set by_globs(struct survey *survey, struct string_list globs, bool matching)
{
    VEC_EACH (glob, &globs)
        vec_push(&survey->tested, *glob);
    return paths_by_globs(survey->arena, globs, matching);
}

static struct path_set by_pattern(struct survey *survey, struct spans parts, bool matching)
{
    const char **glob = arena_new(survey->arena, const char *, 1);
    *glob = glob_from_parts(survey->arena, parts);
    return by_globs(survey, (struct string_list){glob, 1}, matching);
}

/* For a string, or a set of them. */
static struct path_set by_value(struct survey *survey, const struct value *value, bool matching)
{
    bool is_set = value->type == VALUE_SET;
    size_t count = is_set ? value->set.count : 1;
    struct string_list globs = {arena_new(survey->arena, const char *, count)};
    for (size_t i = 0; i < count; i++) {
        const struct value *item = is_set ? &value->set.items[i] : value;
        if (item->type != VALUE_STRING)
            return all_paths;
        globs.items[globs.count++] =
            glob_from_parts(survey->arena, (struct spans){&item->string, 1});
    }
    return by_globs(survey, globs, matching);
}

static bool is_requests_path(const struct node *node)
{
    return span_is(node_input_field(node), "path");
}

static struct path_set where_pattern(struct survey *survey, const struct node *pattern, bool holds)
{
    if (!pattern_is_on(pattern, "input", "path"))
        return all_paths;
    if (pattern->match == MATCH_LIKE)
        return by_pattern(survey, pattern->glob, holds);
    const struct node *term = pattern->children[0];
    if (term->kind == NODE_LITERAL)
        return by_value(survey, &term->value, holds);
    const struct node *source = term->kind == NODE_VARIABLE && survey->formula
                                    ? survey->formula->slots[term->slot].source
                                    : NULL;
    return holds && source && is_requests_path(source) ? survey->requested : all_paths;
}

/* For `subject == constant`, `subject in constant` and `constant.contains(subject)`. */
static struct path_set where_among(struct survey *survey, const struct node *subject,
                                   const struct node *constant, bool holds)
{
    if (constant->kind != NODE_LITERAL)
        return all_paths;
    if (subject->kind == NODE_ACTION)
        return all_if(action_is_in(&survey->schema->actions[survey->action], constant) == holds);
    return is_requests_path(subject) ? by_value(survey, &constant->value, holds) : all_paths;
}

static struct path_set where_compared(struct survey *survey, const struct node *node, bool holds)
{
    bool on_right = node->children[1]->kind == NODE_LITERAL;
    const struct node *constant = node->children[on_right];
    if (comparison_orders(node->comparison) ||
        (constant->kind == NODE_LITERAL && constant->value.type == VALUE_SET))
        return all_paths;
    return where_among(survey, node->children[!on_right], constant,
                       holds == (node->comparison == EQUAL));
}

static struct path_set where(struct survey *survey, const struct node *node, bool holds);

/* Where all of the node's children may have that value, or unless `all`, where any may. */
static struct path_set where_children(struct survey *survey, const struct node *node, bool holds,
                                      bool all)
{
    struct path_set *sets = arena_new(survey->arena, struct path_set, node->count);
    struct path_set common = all_paths;
    for (size_t i = 0; i < node->count; i++) {
        sets[i] = where(survey, node->children[i], holds);
        if (all)
            common = paths_in_both(survey->arena, common, sets[i]);
    }
    return all ? common : paths_in_any(survey->arena, sets, node->count);
}

static struct path_set where_predicate(struct survey *survey, const struct node *node, bool holds)
{
    if (!predicate_covers(node, survey->action) || !predicate_takes(node, survey->kind))
        return all_if(!holds);
    if (node->event.action == ANY_ACTION)
        return all_paths;
    return survey->unnoticed ? all_if(!holds) : where_children(survey, node, holds, holds);
}

static struct path_set where_chosen(struct survey *survey, const struct node *node, bool holds)
{
    const struct node *test = node->children[0];
    struct path_set branches[2];
    for (int i = 0; i < 2; i++) {
        struct path_set taken =
            test->height <= TALLEST_TEST ? where(survey, test, i == 0) : all_paths;
        branches[i] =
            paths_in_both(survey->arena, taken, where(survey, node->children[1 + i], holds));
    }
    if (test->height > TALLEST_TEST)
        where(survey, test, true); /* for the globs that it tests */
    return paths_in_any(survey->arena, branches, COUNT_OF(branches));
}

/* The paths for which the condition may have that value. */
static struct path_set where(struct survey *survey, const struct node *node, bool holds)
{
    switch (node->kind) {
    case NODE_LITERAL:
        return all_if(node->value.type != VALUE_BOOL || node->value.boolean == holds);
    case NODE_AND:
    case NODE_OR:
        return where_children(survey, node, holds, holds == (node->kind == NODE_AND));
    case NODE_NOT:
        return where(survey, node->children[0], !holds);
    case NODE_IF:
        return where_chosen(survey, node, holds);
    case NODE_COMPARE:
        return where_compared(survey, node, holds);
    case NODE_IN:
        return where_among(survey, node->children[0], node->children[1], holds);
    case NODE_FUNCTION:
        return string_equal(node->function->name, "contains")
                   ? where_among(survey, node->children[1], node->children[0], holds)
                   : all_paths;
    case NODE_LIKE:
        return is_requests_path(node->children[0]) ? by_pattern(survey, node->glob, holds)
                                                   : all_paths;
    case NODE_TEMPORAL:
        survey->formula = node->formula;
        return where(survey, node->formula->condition, holds);
    case NODE_EXISTS:
        return where(survey, node_last(node), holds);
    case NODE_PREDICATE:
        return where_predicate(survey, node, holds);
    case NODE_PATTERN:
        return where_pattern(survey, node, holds);
    default:
        return all_paths;
    }
}

static void add_found(struct survey *survey, struct path_set paths)
{
    VEC_EACH (term, &paths)
        vec_push(&survey->found, *term);
}

static bool stays_at_event(const struct node *node)
{
    return node->kind == NODE_AND || node->kind == NODE_OR || node->kind == NODE_NOT ||
           node->kind == NODE_EXISTS || node->kind == NODE_PREDICATE;
}

/* Whether it has a pattern for the event that names its action, at the place where it is itself. */
static bool tests_event(const struct survey *survey, const struct node *node)
{
    if (node->kind == NODE_PREDICATE)
        return node->event.action == survey->action && predicate_takes(node, survey->kind);
    for (size_t i = 0; stays_at_event(node) && i < node->count; i++)
        if (tests_event(survey, node->children[i]))
            return true;
    return false;
}

/* An event matters to a condition where it can give that another value than it has at an event that
 * no pattern fits. False if it may have either value there. */
static bool add_where_noticed(struct survey *survey, const struct node *node)
{
    survey->unnoticed = true;
    bool may_hold = where(survey, node, true).count, may_not = where(survey, node, false).count;
    survey->unnoticed = false;
    if (may_hold && may_not)
        return false;
    add_found(survey, where(survey, node, !may_hold));
    return true;
}

/* `in_past` is whether the node is looked at for earlier events, and `covered` whether its patterns
 * have been added as part of a larger condition. */
static void add_patterns(struct survey *survey, const struct node *node, bool in_past, bool covered)
{
    if (node->kind == NODE_TEMPORAL) {
        survey->formula = node->formula;
        add_patterns(survey, node->formula->condition, false, false);
        return;
    }
    in_past |= is_past_operator(node);
    covered =
        stays_at_event(node) &&
        (covered || (in_past && tests_event(survey, node) && add_where_noticed(survey, node)));
    for (size_t i = 0; node->kind != NODE_PREDICATE && i < node->count; i++)
        add_patterns(survey, node->children[i], in_past, covered);
}

/* Of the requests for the action, those for which the rule may hold. */
static struct path_set where_rule_holds(struct survey *survey, const struct rule *rule,
                                        size_t action)
{
    size_t own = survey->action;
    survey->action = action;
    survey->kind = EVENT_REQUEST;
    survey->requested = all_paths;
    struct path_set paths = where(survey, rule->condition, true);
    survey->action = own;
    return paths;
}

static void add_rule(struct survey *survey, const struct policy *policy, const struct rule *rule)
{
    const struct schema *schema = policy->schema;
    size_t tested = survey->tested.count, found = survey->found.count;
    struct path_set *requested = arena_new(survey->arena, struct path_set, schema->action_count);
    for (size_t i = 0; i < schema->action_count; i++)
        if (rule_applies(policy, rule - policy->program.rules.items, i))
            requested[i] =
                schema->actions[i].on_file ? where_rule_holds(survey, rule, i) : all_paths;
    add_found(survey, requested[survey->action]);
    survey->requested = paths_in_any(survey->arena, requested, schema->action_count);
    if (survey->requested.count > MOST_REQUESTED)
        survey->requested = all_paths;
    for (survey->kind = 0; survey->requested.count && survey->kind < schema->kind_count;
         survey->kind++)
        add_patterns(survey, rule->condition, false, false);
    if (survey->found.count == found)
        survey->tested.count = tested;
}

/* Of those with one glob, any that has no exceptions comes first. */
static int order_terms(const void *a, const void *b)
{
    const struct path_term *left = a, *right = b;
    int order = strcmp(left->glob, right->glob)
                    ?: (left->exception_count > right->exception_count) -
                           (left->exception_count < right->exception_count);
    for (size_t i = 0; !order && i < left->exception_count; i++)
        order = strcmp(left->exceptions[i], right->exceptions[i]);
    return order;
}

static void add_pattern(struct policy *policy, struct file_patterns *patterns,
                        struct file_pattern pattern)
{
    pattern.glob = arena_string(&policy->arena, pattern.glob);
    vec_push(&patterns->all, pattern);
}

static void keep_patterns(struct survey *survey, struct policy *policy)
{
    struct file_patterns *patterns = &policy->actions[survey->action].paths;
    cleanup_vec VEC(const char *) listed = {0};
    qsort(survey->found.items, survey->found.count, sizeof *survey->found.items, order_terms);
    const struct path_term *last = NULL;
    VEC_EACH (term, &survey->found) {
        if (last && (last->exception_count ? order_terms(last, term) == 0
                                           : string_equal(last->glob, term->glob)))
            continue;
        last = term;
        vec_push(&listed, term->glob);
        add_pattern(policy, patterns,
                    (struct file_pattern){term->glob, true, term->exception_count});
        for (size_t i = 0; i < term->exception_count; i++)
            add_pattern(policy, patterns, (struct file_pattern){term->exceptions[i]});
    }
    if (!listed.count || !survey->tested.count)
        return;
    const char **tested = survey->tested.items;
    qsort(tested, survey->tested.count, sizeof *tested, order_strings_at);
    for (size_t i = 0; i < survey->tested.count; i++)
        if ((i == 0 || !string_equal(tested[i - 1], tested[i])) &&
            !bsearch(&tested[i], listed.items, listed.count, sizeof *tested, order_strings_at))
            add_pattern(policy, patterns, (struct file_pattern){tested[i]});
}

void policy_find_mentions(struct policy *policy)
{
    for (size_t action = 0; action < policy->schema->action_count; action++) {
        if (!policy->schema->actions[action].on_file || !policy->actions[action].first_naming)
            continue;
        cleanup_arena struct arena arena = {0};
        struct survey survey = {&arena, policy->schema, action};
        VEC_EACH (rule, &policy->program.rules)
            add_rule(&survey, policy, rule);
        if (survey.found.count)
            keep_patterns(&survey, policy);
        free(survey.found.items);
        free(survey.tested.items);
    }
}

const struct file_patterns *policy_file_patterns(const struct policy *policy, const char *action)
{
    static const struct file_patterns none;
    int index = schema_find_action(policy->schema, span_of(action));
    return index < 0 ? &none : &policy->actions[index].paths;
}
