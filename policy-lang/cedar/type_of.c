/* The type of each kind of expression, for one action, principal type and resource type. */
#include "policy-lang/cedar/checker.h"
#include "policy-lang/cedar/evaluate.h"
#include "policy-lang/cedar/function.h"
#include "policy-lang/cedar/names.h"
#include "policy-lang/cedar/scope.h"
#include "policy-lang/temporal/formula.h"

const struct type type_always = {VALUE_BOOL}, type_never = {VALUE_BOOL};

/* It leaves on `guards` those that hold if the node is true. */
static const struct type *type_of_guarding(struct checker *checker, struct node *node);

const struct type *type_of(struct checker *checker, struct node *node)
{
    size_t first = checker->guards.count;
    const struct type *type = type_of_guarding(checker, node);
    checker->guards.count = first;
    return type;
}

static const struct type *settled(bool value)
{
    return value ? &type_always : &type_never;
}

static bool is_untyped(const struct type *type)
{
    return type->kind == VALUE_ABSENT || (type->kind == VALUE_SET && is_untyped(type->element));
}

static const struct type *require(struct checker *checker, const struct node *node,
                                  const struct type *type, const struct type *wanted)
{
    checker_join(checker, node, type, wanted);
    return checker->compiler->failed ? &type_any : type;
}

static const struct type *expect_guarding(struct checker *checker, struct node *node)
{
    return require(checker, node, type_of_guarding(checker, node), &type_bool);
}

static const struct type *expect(struct checker *checker, struct node *node,
                                 const struct type *wanted)
{
    return require(checker, node, type_of(checker, node), wanted);
}

static const struct type *type_of_attribute(struct checker *checker, struct node *node)
{
    struct compiler *compiler = checker->compiler;
    const struct type *record = type_of(checker, node->children[0]);
    const struct attribute *attribute = type_attribute(record, node->name);
    if (!attribute) {
        if (!compiler->failed)
            checker_refuse_attribute(checker, node, record);
        return &type_any;
    }
    if (attribute->optional && !guards_have(&checker->guards, guard_of(&checker->guards, node)))
        refuse(compiler, place_within(node->place, node->name),
               "the field `%.*s` is optional\nfirst test `%s has %.*s`", SPAN_ARG(node->name),
               place_excerpt(compiler->arena, node->children[0]->place), SPAN_ARG(node->name));
    return attribute->type;
}

/* Returns whether it was known already. */
static bool add_guard(struct checker *checker, uint64_t guard)
{
    bool known = guards_have(&checker->guards, guard);
    vec_push(&checker->guards, guard);
    return known;
}

static const struct type *type_of_has(struct checker *checker, struct node *node)
{
    const struct type *type = type_of(checker, node->children[0]), *result = &type_always;
    uint64_t guard = guard_of(&checker->guards, node->children[0]);
    for (size_t i = 0; i < node->path.count; i++) {
        const struct attribute *attribute = type_attribute(type, node->path.items[i]);
        if (attribute && attribute->type == &type_any) {
            node->looks_in_open_record = !checker->compiler->standard;
            return &type_bool;
        }
        if (type->kind != VALUE_RECORD && type->kind != VALUE_ENTITY)
            refuse(checker->compiler, node->place,
                   "`has` looks for a field of a record, but for %.*s this is %s\n"
                   "narrow the rule's scope; to look in a set, write `set.contains(item)`",
                   SPAN_ARG(checker->action->name), type_describe(checker->compiler->arena, type));
        if (!attribute) {
            checker->futile_test = node;
            checker->futile_record = type;
            checker->futile_name = node->path.items[i];
            return &type_never;
        }
        /* An entity that is not in the store lacks even its required attributes. */
        guard = guard_of_attribute(&checker->guards, guard, node->path.items[i]);
        if ((attribute->optional || type->kind == VALUE_ENTITY) && !add_guard(checker, guard))
            result = &type_bool;
        type = attribute->type;
    }
    return result;
}

static const struct type *type_of_and(struct checker *checker, struct node *node)
{
    size_t first = checker->guards.count;
    const struct type *result = &type_always;
    for (size_t i = 0; i < node->count && result != &type_never; i++) {
        const struct type *operand = expect_guarding(checker, node->children[i]);
        if (operand != &type_always)
            result = operand == &type_never ? &type_never : &type_bool;
    }
    if (result == &type_never)
        checker->guards.count = first;
    return result;
}

/* It guards what all of the operands guard that could be the true one. */
static const struct type *type_of_or(struct checker *checker, struct node *node)
{
    size_t first = checker->guards.count;
    cleanup_vec struct guards shared = {0};
    const struct type *result = &type_never;
    for (size_t i = 0; i < node->count; i++) {
        const struct type *operand = expect_guarding(checker, node->children[i]);
        if (operand == &type_always)
            return &type_always;
        if (operand != &type_never) {
            if (result != &type_never)
                guards_intersect(&checker->guards, first, &shared);
            guards_set_aside(&checker->guards, first, &shared);
            result = &type_bool;
        }
        checker->guards.count = first;
    }
    VEC_EACH (guard, &shared)
        vec_push(&checker->guards, *guard);
    return result;
}

static const struct type *negation_of(const struct type *type)
{
    return type == &type_always ? &type_never : type == &type_never ? &type_always : &type_bool;
}

static const struct type *type_of_if(struct checker *checker, struct node *node)
{
    size_t first = checker->guards.count;
    const struct type *test = expect_guarding(checker, node->children[0]);
    const struct type *then =
        test == &type_never ? NULL : type_of_guarding(checker, node->children[1]);
    if (test == &type_always)
        return then;
    cleanup_vec struct guards if_true = {0};
    guards_set_aside(&checker->guards, first, &if_true);
    const struct type *otherwise = type_of_guarding(checker, node->children[2]);
    if (!then)
        return otherwise;
    guards_intersect(&checker->guards, first, &if_true);
    return checker_join(checker, node->children[2], otherwise, then);
}

static const struct type *type_of_set(struct checker *checker, struct node *node)
{
    const struct type *element = type_of(checker, node->children[0]);
    for (size_t i = 1; i < node->count; i++)
        element =
            checker_join(checker, node->children[i], type_of(checker, node->children[i]), element);
    return type_set_of(&checker->types, element);
}

static const struct type *type_of_record(struct checker *checker, struct node *node)
{
    struct attribute *attributes = arena_new(&checker->types, struct attribute, node->count);
    for (size_t i = 0; i < node->count; i++) {
        const struct node *field = node->children[i];
        attributes[i] = (struct attribute){field->name, type_of(checker, field->children[0])};
    }
    struct type *record = arena_new(&checker->types, struct type, 1);
    *record = (struct type){VALUE_RECORD, .attributes = attributes, .attribute_count = node->count,
                            .sorted = true};
    return record;
}

static struct value constant_of(const struct checker *checker, const struct node *node);

/* Cedar's parser makes one literal of `true && false`. */
static struct value constant_of_chain(const struct checker *checker, const struct node *node)
{
    bool decisive = node->kind == NODE_OR, value = !decisive;
    for (size_t i = 0; i < node->count; i++) {
        struct value operand = constant_of(checker, node->children[i]);
        if (operand.type != VALUE_BOOL)
            return (struct value){0};
        value = operand.boolean == decisive ? decisive : value;
    }
    return value_bool(value);
}

/* The value of `action` or of what Cedar calls a literal, else an absent one. */
static struct value constant_of(const struct checker *checker, const struct node *node)
{
    if (node->kind == NODE_AND || node->kind == NODE_OR)
        return constant_of_chain(checker, node);
    if (node->kind == NODE_ACTION)
        return schema_action_entity(checker->action);
    enum value_type type = node->kind == NODE_LITERAL ? node->value.type : VALUE_ABSENT;
    bool plain = type == VALUE_BOOL || type == VALUE_LONG || type == VALUE_STRING;
    return plain || type == VALUE_ENTITY ? node->value : (struct value){0};
}

/* Of an `==` whose value is settled, else NULL. */
static const struct type *settle_equality(const struct checker *checker, const struct node *node,
                                          const struct type *left, const struct type *right)
{
    if (left->kind == VALUE_ENTITY && right->kind == VALUE_ENTITY && !types_agree(left, right))
        return &type_never;
    /* In Weir's dialect, `1 == "1"` is a mistake to point out. */
    if (!checker->compiler->standard && (left->kind != VALUE_ENTITY || right->kind != VALUE_ENTITY))
        return NULL;
    struct value a = constant_of(checker, node->children[0]);
    struct value b = constant_of(checker, node->children[1]);
    return a.type != VALUE_ABSENT && b.type != VALUE_ABSENT ? settled(!value_compare(&a, &b))
                                                            : NULL;
}

/* Outside the standard, a value of a type that nothing has checked must be what the rule expects.
 */
static void note_untyped(const struct checker *checker, struct node *node, bool untyped)
{
    node->untyped |= untyped && !checker->compiler->standard;
}

static const struct type *type_of_comparison(struct checker *checker, struct node *node)
{
    struct node *left_node = node->children[0], *right_node = node->children[1];
    const struct type *left = type_of(checker, left_node), *right = type_of(checker, right_node);
    note_untyped(checker, node, left->kind == VALUE_ABSENT || right->kind == VALUE_ABSENT);
    const struct type *equal =
        comparison_orders(node->comparison) ? NULL : settle_equality(checker, node, left, right);
    if (equal)
        return node->comparison == EQUAL ? equal : negation_of(equal);
    require(checker, right_node, right, left);
    bool known = left->kind != VALUE_ABSENT;
    enum value_type kind = known ? left->kind : right->kind;
    if (comparison_orders(node->comparison) && kind != VALUE_ABSENT && !value_type_is_ordered(kind))
        checker_mismatch(checker, known ? left_node : right_node, known ? left : right,
                         "a Long, a datetime or a duration",
                         kind == VALUE_DECIMAL ? "\nwrite `a.lessThan(b)` or `a.greaterThan(b)`"
                                               : "");
    return &type_bool;
}

static const char *membership_advice(struct checker *checker, const struct node *node)
{
    struct arena *arena = checker->compiler->arena;
    return arena_printf(arena, "\nto look in a set of other values, write `%s.contains(%s)`",
                        place_excerpt(arena, node->children[1]->place),
                        place_excerpt(arena, node->children[0]->place));
}

/* Of `entity in group` where the one is a known action and the other is constant, else NULL. */
static const struct type *settle_membership(struct checker *checker, const struct node *entity,
                                            const struct node *group)
{
    const struct schema *schema = checker->compiler->schema;
    struct value uid = constant_of(checker, entity);
    int index = schema_find_action_entity(schema, &uid);
    if (index < 0)
        return NULL;
    const struct schema_action *action = &schema->actions[index];
    if (action->groups.type == VALUE_SET)
        checker_spend(checker->compiler, group, action->groups.set.count);
    if (group->kind == NODE_LITERAL)
        return settled(action_is_in(action, group));
    bool found = false, set = group->kind == NODE_SET;
    for (size_t i = 0; i < (set ? group->count : 1); i++) {
        struct value item = constant_of(checker, set ? group->children[i] : group);
        if (item.type == VALUE_ABSENT)
            return NULL;
        found |= schema_action_is_in(action, &item);
    }
    return settled(found);
}

static const struct type *type_of_membership(struct checker *checker, struct node *node)
{
    const struct type *entity = type_of(checker, node->children[0]);
    if (entity->kind != VALUE_ENTITY && entity->kind != VALUE_ABSENT)
        return checker_mismatch(checker, node->children[0], entity, "an entity",
                                node->kind == NODE_IN ? membership_advice(checker, node) : "");
    bool known = entity->kind == VALUE_ENTITY;
    if (node->kind == NODE_IS && known && !span_equal(entity->name, node->name))
        return &type_never;
    if (node->count == 1)
        return known ? &type_always : &type_bool;

    const struct type *group = type_of(checker, node->children[1]);
    const struct type *member = group->kind == VALUE_SET ? group->element : group;
    if (member->kind != VALUE_ENTITY && member->kind != VALUE_ABSENT)
        return checker_mismatch(checker, node->children[1], group, "an entity or a set of entities",
                                conversion_advice(member, entity));
    bool possible = !known || member->kind == VALUE_ABSENT || type_may_be_in(entity, member);
    return settle_membership(checker, node->children[0], node->children[1])
               ?: (possible ? &type_bool : &type_never);
}

static const struct type *type_of_like(struct checker *checker, struct node *node)
{
    const struct type *type = type_of(checker, node->children[0]);
    if (!types_agree(type->kind == VALUE_SET ? type->element : type, &type_string))
        checker_mismatch(checker, node->children[0], type, "a String or a Set<String>", "");
    return &type_bool;
}

static const struct type *type_of_tag(struct checker *checker, struct node *node)
{
    struct compiler *compiler = checker->compiler;
    const struct type *owner = type_of(checker, node->children[0]);
    if (owner->kind != VALUE_ENTITY)
        return checker_mismatch(checker, node->children[0], owner, "an entity", "");
    expect(checker, node->children[1], &type_string);
    bool tests = node->function->tag_access == HAS_TAG;
    if (!owner->tags && tests && compiler->standard)
        return &type_never;
    if (!owner->tags)
        return checker_mismatch(checker, node->children[0], owner, "an entity with tags",
                                "\nthe schema gives that type none");
    uint64_t guard = guard_of_tag(&checker->guards, node);
    if (tests)
        return add_guard(checker, guard) ? &type_always : &type_bool;
    if (!guards_have(&checker->guards, guard))
        refuse(compiler, node->place, "this tag may be missing\nfirst test `%s.hasTag(%s)`",
               place_excerpt(compiler->arena, node->children[0]->place),
               place_excerpt(compiler->arena, node->children[1]->place));
    return owner->tags;
}

static const struct type *type_of_function(struct checker *checker, struct node *node)
{
    const struct function *function = node->function;
    check_call_form(checker->compiler, node);
    if (checker->compiler->failed)
        return &type_any;
    if (function->tag_access)
        return type_of_tag(checker, node);
    const struct type *receiver = expect(checker, node->children[0], function->parameters[0]);
    if (node->count == 1)
        return function->result;
    const struct type *argument = expect(checker, node->children[1], function->parameters[1]);
    if (function->parameters[0]->kind != VALUE_SET)
        return function->result;

    bool one_item = function->parameters[1]->kind != VALUE_SET;
    note_untyped(checker, node, is_untyped(receiver) || is_untyped(argument));
    if (receiver->kind == VALUE_SET)
        require(checker, node->children[1], argument, one_item ? receiver->element : receiver);
    /* Weir's actions are in no groups, so for them this is `in`. */
    if (one_item && !checker->compiler->standard)
        return settle_membership(checker, node->children[1], node->children[0]) ?: &type_bool;
    return &type_bool;
}

static const struct type *type_of_formula(struct checker *checker, const struct formula *formula)
{
    struct request_types request = {checker->action, checker->principal, checker->resource};
    for (size_t i = 0; i < formula->slot_count; i++) {
        const struct slot *slot = &formula->slots[i];
        if (slot->written)
            request.slots[i] = expect(checker, slot->source, slot->type);
    }
    if (checker_spend(checker->compiler, formula->condition, formula->demand_count))
        formula_check_request(checker->compiler, formula, &request);
    return &type_bool;
}

static const struct type *type_of_literal(struct checker *checker, const struct node *node)
{
    const struct value *value = &node->value;
    if (value->type != VALUE_SET)
        checker_spend(checker->compiler, node, value_steps(value));
    if (value->type == VALUE_SET && !value->set.count && checker->compiler->standard)
        refuse(checker->compiler, node->place,
               "an empty set has no type\nto test for one, write `set.isEmpty()`");
    if (value->type != VALUE_BOOL)
        return type_of_value(checker->compiler->schema, &checker->types, value);
    checker->deliberate = true;
    return settled(value->boolean);
}

static const struct type *type_of_guarding(struct checker *checker, struct node *node)
{
    size_t steps = 1 + checker->guards.steps + node->name.size / BYTES_PER_STEP;
    checker->guards.steps = 0;
    if (!checker_spend(checker->compiler, node, steps))
        return &type_any;
    switch (node->kind) {
    case NODE_LITERAL:
        return type_of_literal(checker, node);
    case NODE_PRINCIPAL:
        return checker->principal;
    case NODE_ACTION:
        return checker->action->type;
    case NODE_RESOURCE:
        return checker->resource;
    case NODE_CONTEXT:
        return checker->action->context;
    case NODE_ATTRIBUTE:
        return type_of_attribute(checker, node);
    case NODE_SET:
        return type_of_set(checker, node);
    case NODE_RECORD:
        return type_of_record(checker, node);
    case NODE_AND:
        return type_of_and(checker, node);
    case NODE_OR:
        return type_of_or(checker, node);
    case NODE_NOT:
        return negation_of(expect(checker, node->children[0], &type_bool));
    case NODE_IF:
        return type_of_if(checker, node);
    case NODE_COMPARE:
        return type_of_comparison(checker, node);
    case NODE_ADD:
    case NODE_SUBTRACT:
    case NODE_MULTIPLY:
        expect(checker, node->children[0], &type_long);
        expect(checker, node->children[1], &type_long);
        return &type_long;
    case NODE_IN:
    case NODE_IS:
        return type_of_membership(checker, node);
    case NODE_HAS:
        return type_of_has(checker, node);
    case NODE_LIKE:
        return type_of_like(checker, node);
    case NODE_FUNCTION:
        return type_of_function(checker, node);
    case NODE_TEMPORAL:
        return type_of_formula(checker, node->formula);
    default:
        abort(); /* the parser puts no other kind in a Cedar expression */
    }
}
