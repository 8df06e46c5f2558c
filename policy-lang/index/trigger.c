#include "policy-lang/index/trigger.h"

#include "policy-lang/cedar/function.h"

/* What must fire once a condition has turned out true, and once it has turned out false. A
 * condition that may fail fires at once, since what follows it can't undo that. */
struct sequels {
    struct trigger *if_true;
    struct trigger *if_false;
};

static struct trigger *new_trigger(struct trigger_maker *maker, struct trigger trigger)
{
    struct trigger *copy = arena_new(maker->probes.scratch, struct trigger, 1);
    *copy = trigger;
    maker->size += 1 + trigger.key_count;
    return copy;
}

static struct trigger *either(struct trigger_maker *maker, struct trigger *a, struct trigger *b)
{
    if (!a || (b && b->always))
        return b;
    if (!b || a->always || a == b)
        return a;
    return new_trigger(maker, (struct trigger){.either = {a, b}});
}

/* A probe that varies rules nothing out, so that the rules for a request serve for its retries. */
static struct trigger *on_keys(struct trigger_maker *maker, const struct probe *probe,
                               const uint64_t *keys, size_t count, struct trigger *then)
{
    if (!then || (probe->varies && keys[0] != KEY_UNFIT))
        return then;
    return new_trigger(maker, (struct trigger){.probe = probe, keys, count, then});
}

static struct trigger *on_key(struct trigger_maker *maker, const struct probe *probe, uint64_t key,
                              struct trigger *then)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes `&maker->always` for NULL
    uint64_t *keys = arena_new(maker->probes.scratch, uint64_t, 1);
    *keys = key;
    return on_keys(maker, probe, keys, 1, then);
}

static struct trigger *on_number(struct trigger_maker *maker, enum probe_source source,
                                 size_t number, struct trigger *then)
{
    return on_key(maker, probe_share(&maker->probes, (struct probe){source}), key_of_number(number),
                  then);
}

/* The probe that reads `node`, a pattern or an expression. */
static struct probe *probe_of(struct trigger_maker *maker, const struct node *node,
                              enum probe_reading reading, enum value_type type)
{
    enum probe_source source = node->kind == NODE_PATTERN ? PROBE_FIELD : PROBE_EXPRESSION;
    return probe_share(&maker->probes, (struct probe){source, reading, type, node});
}

static struct trigger *on_unfit(struct trigger_maker *maker, const struct probe *probe)
{
    return probe ? on_key(maker, probe, KEY_UNFIT, &maker->always) : &maker->always;
}

static struct trigger *on_glob(struct trigger_maker *maker, const struct node *text,
                               struct spans glob, struct trigger *then)
{
    struct span affixes[] = {glob.count > 1 ? glob.items[glob.count - 1] : SPAN(""), glob.items[0]};
    for (size_t i = 0; i < COUNT_OF(affixes); i++) {
        struct probe *probe = affixes[i].size
                                  ? probe_of(maker, text, i ? READ_STARTS : READ_ENDS, VALUE_STRING)
                                  : NULL;
        if (probe)
            then = on_key(maker, probe, key_of_affix(probe, affixes[i]), then);
    }
    return then;
}

static struct trigger *on_pattern(struct trigger_maker *maker, const struct node *pattern,
                                  struct trigger *then)
{
    if (pattern->match == MATCH_LIKE)
        return on_glob(maker, pattern, pattern->glob, then);
    if (pattern->children[0]->kind != NODE_LITERAL ||
        (pattern->attribute->empty_if_absent && pattern->match == MATCH_EQUAL))
        return then;
    const struct value *wanted = &pattern->children[0]->value;
    enum probe_reading reading = pattern->match == MATCH_CONTAINS ? READ_MEMBERS : READ_WHOLE;
    return on_key(maker, probe_of(maker, pattern, reading, wanted->type), key_of_value(wanted),
                  then);
}

/* For an event, of whatever kind, that may have the predicate's action and constants. */
static struct trigger *on_constants(struct trigger_maker *maker, const struct node *predicate,
                                    struct trigger *then)
{
    /* Typed fields are tested first: a tool's name says more than one of its arguments. */
    for (int typed = 0; typed < 2; typed++) {
        for (size_t i = predicate->count; i-- > 0;) {
            const struct node *pattern = predicate->children[i];
            if (!pattern->free && typed == (pattern->attribute->type->kind != VALUE_ABSENT))
                then = on_pattern(maker, pattern, then);
        }
    }
    return predicate->event.action == ANY_ACTION
               ? then
               : on_number(maker, PROBE_ACTION, predicate->event.action, then);
}

static struct trigger *on_predicate(struct trigger_maker *maker, const struct node *predicate,
                                    struct trigger *then)
{
    then = on_constants(maker, predicate, then);
    return predicate->event.kind == ANY_KIND
               ? then
               : on_number(maker, PROBE_KIND, predicate->event.kind, then);
}

struct trigger *trigger_of_table(struct trigger_maker *maker, const struct table_plan *table)
{
    if (table->is_auxiliary)
        return NULL;
    return table->lead ? on_predicate(maker, table->lead, &maker->always) : &maker->always;
}

/* For a request that fits each predicate that the condition asks of the request itself. */
static struct trigger *on_present(struct trigger_maker *maker, const struct node *condition,
                                  struct trigger *then)
{
    if (condition->kind == NODE_PREDICATE)
        return on_predicate(maker, condition, then);
    if (condition->kind == NODE_EXISTS)
        return on_present(maker, node_last(condition), then);
    for (size_t i = condition->count; condition->kind == NODE_AND && i-- > 0;)
        then = on_present(maker, condition->children[i], then);
    return then;
}

/* For a request that can make the formula fail, or a past that can. */
static struct trigger *on_failure(struct trigger_maker *maker, const struct formula *formula)
{
    struct trigger *failure = on_number(maker, PROBE_TROUBLE, formula->index, &maker->always);
    for (size_t i = 0; i < formula->slot_count; i++) {
        const struct slot *slot = &formula->slots[i];
        if (slot->source)
            failure = either(
                maker, failure,
                on_unfit(maker, probe_of(maker, slot->source, READ_WHOLE, slot->type->kind)));
    }
    for (size_t i = 0; i < formula->vetted_count; i++)
        failure = either(maker, failure, on_constants(maker, formula->vetted[i], &maker->always));
    return failure;
}

/* An expression that a condition holds against constants. */
struct test {
    const struct node *subject;
    enum probe_reading reading;
    const struct value *values; /* of one type. The condition can't fail for a subject of it. */
    size_t count;
    bool keyed; /* the condition is false unless the subject has one of the values */
};

static struct test test_for(const struct node *subject, enum probe_reading reading,
                            const struct value *value)
{
    return (struct test){subject, reading, value, 1, true};
}

/* Has no subject unless `set` is one, with items of one type. */
static struct test test_for_any(const struct node *subject, enum probe_reading reading,
                                const struct value *set)
{
    if (set->type != VALUE_SET || !set->set.count ||
        set->set.items[0].type != set->set.items[set->set.count - 1].type)
        return (struct test){0};
    return (struct test){subject, reading, set->set.items, set->set.count, true};
}

static struct test test_of_comparison(const struct node *node, const struct node *subject,
                                      const struct value *constant)
{
    bool orders = comparison_orders(node->comparison);
    if (orders && !value_type_is_ordered(constant->type))
        return (struct test){0};
    return (struct test){subject, READ_WHOLE, constant, 1, !orders};
}

static struct test test_of_call(const struct node *node, const struct node *subject,
                                const struct value *constant)
{
    const struct function *function = node->function;
    bool receives = subject == node->children[0];
    if (string_equal(function->name, "contains"))
        return receives ? test_for(subject, READ_MEMBERS, constant)
                        : test_for_any(subject, READ_WHOLE, constant);
    if (string_equal(function->name, "containsAny") ||
        (receives && string_equal(function->name, "containsAll")))
        return test_for_any(subject, READ_MEMBERS, constant);
    bool compares = (constant->type == VALUE_IP || constant->type == VALUE_DECIMAL) &&
                    function->result->kind == VALUE_BOOL && function->parameters[1] &&
                    function->parameters[0]->kind == constant->type &&
                    function->parameters[1]->kind == constant->type;
    return (struct test){compares ? subject : NULL, READ_WHOLE, constant, 1};
}

static struct test test_of_membership(const struct node *subject, const struct value *group)
{
    struct test test = group->type == VALUE_SET ? test_for_any(subject, READ_LINEAGE, group)
                                                : test_for(subject, READ_LINEAGE, group);
    return test.subject && test.values->type == VALUE_ENTITY ? test : (struct test){0};
}

static struct test test_of(const struct node *node)
{
    if (node->count != 2)
        return (struct test){0};
    bool on_right = node->children[1]->kind == NODE_LITERAL;
    const struct node *subject = node->children[!on_right], *constant = node->children[on_right];
    if (constant->kind != NODE_LITERAL)
        return (struct test){0};
    if (node->kind == NODE_COMPARE)
        return test_of_comparison(node, subject, &constant->value);
    if (node->kind == NODE_FUNCTION)
        return test_of_call(node, subject, &constant->value);
    if ((node->kind == NODE_IN || node->kind == NODE_IS) && on_right)
        return test_of_membership(subject, &constant->value);
    return (struct test){0};
}

static struct trigger *after_test(struct trigger_maker *maker, struct test test,
                                  struct sequels next)
{
    const struct probe *probe = probe_of(maker, test.subject, test.reading, test.values->type);
    if (probe && test.keyed && next.if_true) {
        uint64_t *keys = arena_new(maker->probes.scratch, uint64_t, test.count);
        for (size_t i = 0; i < test.count; i++)
            keys[i] = key_of_value(&test.values[i]);
        next.if_true = on_keys(maker, probe, keys, test.count, next.if_true);
    }
    return either(maker, on_unfit(maker, probe), either(maker, next.if_true, next.if_false));
}

/* Rules that have the same condition, as from a macro, then share one evaluation of it. */
static struct trigger *after_other(struct trigger_maker *maker, const struct node *node,
                                   struct sequels next)
{
    const struct probe *probe = probe_of(maker, node, READ_WHOLE, VALUE_BOOL);
    if (!probe)
        return &maker->always;
    return either(maker, on_unfit(maker, probe),
                  either(maker, on_key(maker, probe, key_of_number(true), next.if_true),
                         on_key(maker, probe, key_of_number(false), next.if_false)));
}

static struct trigger *after_like(struct trigger_maker *maker, const struct node *node,
                                  struct sequels next)
{
    const struct node *text = node->children[0];
    return either(maker, on_unfit(maker, probe_of(maker, text, READ_STARTS, VALUE_STRING)),
                  either(maker, on_glob(maker, text, node->glob, next.if_true), next.if_false));
}

static struct trigger *after_formula(struct trigger_maker *maker, const struct formula *formula,
                                     struct sequels next)
{
    struct trigger *rest =
        either(maker, on_present(maker, formula->condition, next.if_true), next.if_false);
    return rest == &maker->always ? rest : either(maker, on_failure(maker, formula), rest);
}

static struct sequels swapped(struct sequels next)
{
    return (struct sequels){next.if_false, next.if_true};
}

static struct trigger *after(struct trigger_maker *maker, const struct node *node,
                             struct sequels next)
{
    if (next.if_true == &maker->always && next.if_false == &maker->always)
        return &maker->always;
    switch (node->kind) {
    case NODE_AND:
    case NODE_OR: {
        struct trigger **rest = node->kind == NODE_AND ? &next.if_true : &next.if_false;
        for (size_t i = node->count; i-- > 0;)
            *rest = after(maker, node->children[i], next);
        return *rest;
    }
    case NODE_NOT:
        return after(maker, node->children[0], swapped(next));
    case NODE_IF:
        return after(maker, node->children[0],
                     (struct sequels){after(maker, node->children[1], next),
                                      after(maker, node->children[2], next)});
    case NODE_TEMPORAL:
        return after_formula(maker, node->formula, next);
    case NODE_LIKE:
        return after_like(maker, node, next);
    default:
        break;
    }
    struct test test = test_of(node);
    if (!test.subject)
        return after_other(maker, node, next);
    bool differs = node->kind == NODE_COMPARE && node->comparison == NOT_EQUAL;
    return after_test(maker, test, differs ? swapped(next) : next);
}

struct trigger *trigger_of_condition(struct trigger_maker *maker, const struct node *condition)
{
    return after(maker, condition, (struct sequels){&maker->always, NULL});
}
