/* Finds a temporal permit whose requests are all permitted without it. Permits add up, so it holds
 * nothing back. */
#include "policy-lang/lint/linter.h"

static bool looks_back(const struct node *node)
{
    for (size_t i = 0; node->kind != NODE_TEMPORAL && i < node->count; i++)
        if (looks_back(node->children[i]))
            return true;
    return node->kind == NODE_TEMPORAL;
}

static bool is_plain_permit(const struct rule *rule)
{
    return !rule->about.forbid && !(rule->patience && looks_back(rule->condition));
}

static bool may_be(struct logic *logic, size_t action, const struct node *held,
                   const struct node *other, bool value)
{
    return claims_may_hold(logic, action,
                           &(struct claim){held, true, &(struct claim){other, value}});
}

typedef VEC(struct field) field_vec;

/* Adds the fields of `input` to which a conjunction gives one value. */
static void add_fixed_fields(const struct node *node, field_vec *fields)
{
    for (size_t i = 0; node->kind == NODE_AND && i < node->count; i++)
        add_fixed_fields(node->children[i], fields);
    for (int side = 0; side < 2 && node->kind == NODE_COMPARE && node->comparison == EQUAL;
         side++) {
        struct span name = node_input_field(node->children[side]);
        if (name.size && node->children[!side]->kind == NODE_LITERAL)
            vec_push(fields, (struct field){name, node->children[!side]->value});
    }
}

static bool is_not_fixed(const struct evaluation *evaluation, const struct probe *probe)
{
    struct value input = value_field(evaluation->event->context, SPAN("input"));
    return probe->source != PROBE_EXPRESSION ||
           (probe->node->kind != NODE_ACTION &&
            value_field(input, node_input_field(probe->node)).type == VALUE_ABSENT);
}

/* In order, the rules that may hold for a request for which the one being checked does. The
 * policy's index leaves out those that want other values of the fields that it fixes. */
static struct rule_list find_neighbours(struct linter *linter, size_t action, struct arena *arena)
{
    cleanup_vec field_vec fixed = {0};
    add_fixed_fields(linter->rule->condition, &fixed);
    struct field input = {SPAN("input"), value_record(fixed.items, fixed.count)};
    struct event partial = {.action = action, .context = value_record(&input, 1)};
    struct evaluation evaluation = {linter->policy->schema, &partial, arena, WORK_LIMIT};
    struct lookup lookup = {&evaluation, is_not_fixed};
    struct rule_list rules = find_rules(linter->policy, &lookup);
    linter->logic.work -= lookup.steps;
    return rules;
}

static const struct index *index_plain_permits(const struct linter *linter)
{
    cleanup_arena struct arena scratch = {.may_be_huge = true};
    struct trigger_maker maker = {{linter->arena, &scratch}, {.always = true}};
    cleanup_vec VEC(struct trigger *) triggers = {0};
    VEC_EACH (rule, &linter->policy->program.rules)
        vec_push(&triggers,
                 is_plain_permit(rule) ? trigger_of_condition(&maker, rule->condition) : NULL);
    const struct index *index = index_new(&maker, triggers.items, triggers.count);
    probe_set_free(&maker.probes);
    return index;
}

/* That no plain permit holds. */
struct unpermitted {
    struct objections objections;
    const struct linter *linter;
    size_t action;
};

struct supposition {
    struct lookup lookup;
    struct example *example;
    bool has_hierarchies;
};

static const struct value *suppose(struct lookup *lookup, const struct probe *probe)
{
    const struct supposition *supposition = CONTAINER_OF(lookup, struct supposition, lookup);
    if (probe->source != PROBE_EXPRESSION || probe->node->kind == NODE_LITERAL ||
        (probe->reading == READ_LINEAGE && supposition->has_hierarchies &&
         probe->node->kind != NODE_ACTION))
        return NULL;
    return example_value(supposition->example, probe->node,
                         probe->reading == READ_MEMBERS ? VALUE_SET : probe->type);
}

static const struct claim *deny_permits(const struct objections *objections,
                                        struct example *example, struct arena *arena, int64_t *work)
{
    const struct unpermitted *unpermitted =
        CONTAINER_OF(objections, struct unpermitted, objections);
    const struct linter *linter = unpermitted->linter;
    struct evaluation evaluation = {linter->policy->schema, &(struct event){0}, arena, WORK_LIMIT};
    struct supposition supposition = {
        {&evaluation, .suppose = suppose}, example, linter->logic.has_hierarchies};
    index_find(linter->plain_permits, &supposition.lookup);
    *work -= supposition.lookup.steps;
    const struct claim *none_holds = NULL;
    VEC_EACH (number, &supposition.lookup.found) {
        if (*work < 0 || !rule_applies(linter->policy, *number, unpermitted->action))
            continue;
        struct claim claim = {linter->policy->program.rules.items[*number].condition, false,
                              none_holds};
        none_holds = arena_copy(arena, &claim, 1, sizeof claim);
    }
    return none_holds;
}

/* Nearly every permit adds a request, and one such shows it without a look at each neighbour. */
static bool plainly_adds_a_request(struct linter *linter, size_t action)
{
    linter->plain_permits = linter->plain_permits ?: index_plain_permits(linter);
    struct unpermitted unpermitted = {{deny_permits}, linter, action};
    return claims_have_example(&linter->logic, action,
                               &(struct claim){linter->rule->condition, true},
                               &unpermitted.objections);
}

/* A plain permit that covers the rule's requests for the action, alone or with others, or NULL. */
static const struct rule *find_cover(struct linter *linter, size_t action)
{
    struct logic *logic = &linter->logic;
    const struct node *condition = linter->rule->condition;
    cleanup_arena struct arena arena = {0};
    const struct claim *none_holds = NULL;
    const struct rule *first = NULL;
    struct rule_list neighbours = find_neighbours(linter, action, &arena);
    VEC_EACH (item, &neighbours) {
        const struct rule *other = *item;
        logic->work--;
        if (!is_plain_permit(other) || !may_be(logic, action, condition, other->condition, true))
            continue;
        if (!may_be(logic, action, condition, other->condition, false))
            return other;
        struct claim *claim = arena_new(&arena, struct claim, 1);
        *claim = (struct claim){other->condition, false, none_holds};
        none_holds = claim;
        first = first ?: other;
    }
    return claims_may_hold(logic, action, &(struct claim){condition, true, none_holds}) ? NULL
                                                                                        : first;
}

/* Whether the rule singles out some of the requests that the cover permits. If not, the cover is
 * an exception to the rule, such as "and commands at any time". */
static bool singles_out(struct linter *linter, size_t action, const struct node *condition,
                        const struct rule *cover)
{
    if (condition->kind != NODE_AND)
        return !looks_back(condition) &&
               may_be(&linter->logic, action, cover->condition, condition, false);
    for (size_t i = 0; i < condition->count; i++)
        if (singles_out(linter, action, condition->children[i], cover))
            return true;
    return false;
}

static void report_moot(struct linter *linter, size_t action, const struct rule *cover)
{
    const struct policy_rule *about = &cover->about;
    const char *name =
        about->named ? arena_printf(linter->arena, "rule %s", about->id) : "the rule";
    add_finding(
        linter, "moot-permit", linter->rule->place,
        "this permit holds nothing back: %s at %s:%d permits the same %.*s requests "
        "whatever has happened\nmake it a `forbid` with `unless temporal { ... }`, or leave "
        "these requests out of that rule",
        name, about->file, about->line, SPAN_ARG(linter->policy->schema->actions[action].name));
}

static void check_permit_of_files(struct linter *linter)
{
    const struct schema *schema = linter->policy->schema;
    for (size_t action = 0; action < schema->action_count; action++) {
        if (!schema->actions[action].on_file || !rule_may_apply(linter, action))
            continue;
        add_finding(linter, "file-permit", linter->rule->place,
                    "%.*s needs no permit, so this rule restricts nothing, and only has it "
                    "logged\nto allow only some files, write a `forbid` with `unless { ... }`",
                    SPAN_ARG(schema->actions[action].name))
            ->is_warning = true;
        return;
    }
}

void check_permit(struct linter *linter)
{
    const struct node *condition = linter->rule->condition;
    check_permit_of_files(linter);
    if (!looks_back(condition))
        return;
    const struct rule *last_cover = NULL;
    size_t covered = 0;
    bool matters = false;
    for (size_t action = 0; action < linter->policy->schema->action_count; action++) {
        if (!rule_may_apply(linter, action))
            continue;
        linter->logic.lore = linter->lore;
        const struct rule *cover =
            plainly_adds_a_request(linter, action) ? NULL : find_cover(linter, action);
        linter->logic.lore = NULL;
        if (cover && singles_out(linter, action, condition, cover)) {
            report_moot(linter, action, cover);
            return;
        }
        matters |= !cover;
        last_cover = cover;
        covered = action;
    }
    if (last_cover && !matters)
        report_moot(linter, covered, last_cover);
}
