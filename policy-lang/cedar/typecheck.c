#include "policy-lang/cedar/typecheck.h"

#include "policy-lang/cedar/evaluate.h"
#include "policy-lang/cedar/function.h"
#include "policy-lang/cedar/guard.h"
#include "policy-lang/cedar/names.h"
#include "policy-lang/cedar/scope.h"
#include "policy-lang/temporal/formula.h"

enum {
    MAX_CHECKING_STEPS = 50000000, /* for a whole policy */
    MAX_OWNERS_SHOWN = 8,
};

struct checker {
    struct compiler *compiler;
    struct arena types; /* those that it makes */
    struct guards guards;
    const struct schema_action *action;
    const struct type *principal;
    const struct type *resource;
    bool deliberate; /* a literal true or false has been met */
    /* The last `has` that could never be true. */
    const struct node *futile_test;
    const struct type *futile_record;
    struct span futile_name;
};

/* Conditions whose value the schema settles. */
static const struct type always = {VALUE_BOOL}, never = {VALUE_BOOL};

/* It leaves on `guards` those that hold if the node is true. */
static const struct type *type_of_guarding(struct checker *checker, struct node *node);

static const struct type *type_of(struct checker *checker, struct node *node)
{
    size_t first = checker->guards.count;
    const struct type *type = type_of_guarding(checker, node);
    checker->guards.count = first;
    return type;
}

/* False once there is no point in going on. */
static bool take_steps(struct compiler *compiler, const struct node *node, size_t steps)
{
    compiler->checking_steps += steps;
    if (compiler->checking_steps > MAX_CHECKING_STEPS)
        refuse(compiler, node->place,
               "checking the policy takes more than %d steps\na rule is checked for each action, "
               "principal type and resource type in its scope, so narrow the scopes",
               MAX_CHECKING_STEPS);
    return !compiler->failed;
}

static const struct type *settled(bool value)
{
    return value ? &always : &never;
}

static bool is_untyped(const struct type *type)
{
    return type->kind == VALUE_ABSENT || (type->kind == VALUE_SET && is_untyped(type->element));
}

static const struct type *mismatch(struct checker *checker, const struct node *node,
                                   const struct type *type, const char *wanted, const char *advice)
{
    struct arena *arena = checker->compiler->arena;
    if (!checker->compiler->failed)
        refuse(checker->compiler, node->place, "expected %s, but `%s` is %s%s", wanted,
               place_excerpt(arena, node->place), type_describe(arena, type), advice);
    return &type_any;
}

static const char *conversion_advice(const struct type *type, const struct type *wanted)
{
    if (wanted->kind == VALUE_SET && type->kind == VALUE_STRING)
        return "\nto look in a set, write `set.contains(item)`; in a string, `text like "
               "\"*part*\"`";
    if (type->kind != VALUE_STRING)
        return wanted->kind == VALUE_STRING && type->kind == VALUE_LONG ? "\nput it in quotes" : "";
    switch (wanted->kind) {
    case VALUE_LONG:
    case VALUE_BOOL:
        return "\nnumbers, true and false are written without quotes, and there is no conversion";
    case VALUE_ENTITY:
        return "\nan entity is written with its type: Type::\"id\"";
    case VALUE_DATETIME:
        return "\nwrite it like datetime(\"2027-01-31T09:00:00Z\")";
    case VALUE_DURATION:
        return "\nwrite it like duration(\"1h30m\")";
    default:
        return "";
    }
}

static const struct type *common_type(struct checker *checker, const struct node *node,
                                      const struct type *a, const struct type *b);

static const struct type *common_record(struct checker *checker, const struct node *node,
                                        const struct type *a, const struct type *b)
{
    if (a->open || b->open)
        return a->open ? a : b;
    if (a->attribute_count != b->attribute_count)
        return NULL;
    struct attribute *widened = NULL;
    for (size_t i = 0; i < a->attribute_count; i++) {
        const struct attribute *own = &a->attributes[i], *other = type_attribute(b, own->name);
        const struct type *type = other && other->optional == own->optional
                                      ? common_type(checker, node, own->type, other->type)
                                      : NULL;
        if (!type)
            return NULL;
        if (type != own->type && !widened)
            widened =
                arena_copy(&checker->types, a->attributes, a->attribute_count, sizeof *widened);
        if (widened)
            widened[i].type = type;
    }
    if (!widened)
        return a;
    struct type *record = arena_new(&checker->types, struct type, 1);
    *record = *a;
    record->attributes = widened;
    return record;
}

/* The narrowest type that covers both, or NULL. */
static const struct type *common_type(struct checker *checker, const struct node *node,
                                      const struct type *a, const struct type *b)
{
    if (a == b || a->kind == VALUE_ABSENT || !take_steps(checker->compiler, node, 1))
        return a;
    if (b->kind == VALUE_ABSENT)
        return b;
    if (a->kind != b->kind)
        return NULL;
    if (a->kind == VALUE_BOOL)
        return &type_bool;
    if (a->kind == VALUE_RECORD)
        return common_record(checker, node, a, b);
    if (a->kind != VALUE_SET)
        return types_agree(a, b) ? a : NULL;
    const struct type *element = common_type(checker, node, a->element, b->element);
    if (element == a->element)
        return a;
    return element ? type_set_of(&checker->types, element) : NULL;
}

/* A type that covers `wanted` and `type`, which is that of `node`. */
static const struct type *join(struct checker *checker, const struct node *node,
                               const struct type *type, const struct type *wanted)
{
    const struct type *common = common_type(checker, node, type, wanted);
    if (common)
        return common;
    const char *description = type_describe(checker->compiler->arena, wanted);
    bool alike = string_equal(description, type_describe(checker->compiler->arena, type));
    return mismatch(checker, node, type, description,
                    alike ? " of another shape\nrecords must have the same fields, of the same "
                            "types, and optional alike"
                          : conversion_advice(type, wanted));
}

static const struct type *require(struct checker *checker, const struct node *node,
                                  const struct type *type, const struct type *wanted)
{
    join(checker, node, type, wanted);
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

/* The type of a path from `context` for another action, or NULL. */
static const struct type *path_type(const struct schema_action *action, const struct node *node)
{
    if (node->kind != NODE_ATTRIBUTE)
        return node->kind == NODE_CONTEXT ? action->context : NULL;
    const struct type *record = path_type(action, node->children[0]);
    const struct attribute *attribute = record ? type_attribute(record, node->name) : NULL;
    return attribute ? attribute->type : NULL;
}

static void refuse_attribute(struct checker *checker, const struct node *node,
                             const struct type *record)
{
    struct compiler *compiler = checker->compiler;
    const struct schema *schema = compiler->schema;
    cleanup_buffer struct buffer owners = {0};
    struct suggestion suggestion = {node->name};
    size_t count = 0;
    for (size_t i = 0; i < schema->action_count; i++) {
        const struct type *other = path_type(&schema->actions[i], node->children[0]);
        for (size_t j = 0; other && j < other->attribute_count; j++)
            suggestion_offer(&suggestion, other->attributes[j].name);
        if (path_type(&schema->actions[i], node) && count < MAX_OWNERS_SHOWN)
            buffer_printf(&owners, "%s%.*s::\"%.*s\"", count++ ? ", " : "",
                          SPAN_ARG(schema->actions[i].type->name),
                          SPAN_ARG(schema->actions[i].name));
    }
    struct place place = place_within(node->place, node->name);
    const char *parent = place_excerpt(compiler->arena, node->children[0]->place);
    if (record->kind == VALUE_ENTITY)
        refuse(compiler, place, "`%s` can be %s, which has no field `%.*s`\n%s", parent,
               type_describe(compiler->arena, record), SPAN_ARG(node->name),
               attribute_advice(compiler, record, node->name));
    if (!count) {
        const char *advice = attribute_advice(compiler, record, node->name);
        refuse(compiler, place, "`%s` has no field `%.*s`\n%s", parent, SPAN_ARG(node->name),
               starts_with(advice, "did") ? advice : did_you_mean(compiler, &suggestion, advice));
        return;
    }
    refuse(compiler, place,
           "the rule applies to %.*s, for which `%s` has no field `%.*s`\n"
           "narrow its scope to `action %s%s%s`, or first test `%s has %.*s`",
           SPAN_ARG(checker->action->name), parent, SPAN_ARG(node->name),
           count > 1 ? "in [" : "== ", buffer_string(&owners), count > 1 ? "]" : "", parent,
           SPAN_ARG(node->name));
}

static const struct type *type_of_attribute(struct checker *checker, struct node *node)
{
    struct compiler *compiler = checker->compiler;
    const struct type *record = type_of(checker, node->children[0]);
    const struct attribute *attribute = type_attribute(record, node->name);
    if (!attribute) {
        if (!compiler->failed)
            refuse_attribute(checker, node, record);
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
    const struct type *type = type_of(checker, node->children[0]), *result = &always;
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
            return &never;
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
    const struct type *result = &always;
    for (size_t i = 0; i < node->count && result != &never; i++) {
        const struct type *operand = expect_guarding(checker, node->children[i]);
        if (operand != &always)
            result = operand == &never ? &never : &type_bool;
    }
    if (result == &never)
        checker->guards.count = first;
    return result;
}

/* It guards what all of the operands guard that could be the true one. */
static const struct type *type_of_or(struct checker *checker, struct node *node)
{
    size_t first = checker->guards.count;
    cleanup_vec struct guards shared = {0};
    const struct type *result = &never;
    for (size_t i = 0; i < node->count; i++) {
        const struct type *operand = expect_guarding(checker, node->children[i]);
        if (operand == &always)
            return &always;
        if (operand != &never) {
            if (result != &never)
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
    return type == &always ? &never : type == &never ? &always : &type_bool;
}

static const struct type *type_of_if(struct checker *checker, struct node *node)
{
    size_t first = checker->guards.count;
    const struct type *test = expect_guarding(checker, node->children[0]);
    const struct type *then = test == &never ? NULL : type_of_guarding(checker, node->children[1]);
    if (test == &always)
        return then;
    cleanup_vec struct guards if_true = {0};
    guards_set_aside(&checker->guards, first, &if_true);
    const struct type *otherwise = type_of_guarding(checker, node->children[2]);
    if (!then)
        return otherwise;
    guards_intersect(&checker->guards, first, &if_true);
    return join(checker, node->children[2], otherwise, then);
}

static const struct type *type_of_set(struct checker *checker, struct node *node)
{
    const struct type *element = type_of(checker, node->children[0]);
    for (size_t i = 1; i < node->count; i++)
        element = join(checker, node->children[i], type_of(checker, node->children[i]), element);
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
        return &never;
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
        mismatch(checker, known ? left_node : right_node, known ? left : right,
                 "a Long, a datetime or a duration",
                 kind == VALUE_DECIMAL ? "\nwrite `a.lessThan(b)` or `a.greaterThan(b)`" : "");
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
        take_steps(checker->compiler, group, action->groups.set.count);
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
        return mismatch(checker, node->children[0], entity, "an entity",
                        node->kind == NODE_IN ? membership_advice(checker, node) : "");
    bool known = entity->kind == VALUE_ENTITY;
    if (node->kind == NODE_IS && known && !span_equal(entity->name, node->name))
        return &never;
    if (node->count == 1)
        return known ? &always : &type_bool;

    const struct type *group = type_of(checker, node->children[1]);
    const struct type *member = group->kind == VALUE_SET ? group->element : group;
    if (member->kind != VALUE_ENTITY && member->kind != VALUE_ABSENT)
        return mismatch(checker, node->children[1], group, "an entity or a set of entities",
                        conversion_advice(member, entity));
    bool possible = !known || member->kind == VALUE_ABSENT || type_may_be_in(entity, member);
    return settle_membership(checker, node->children[0], node->children[1])
               ?: (possible ? &type_bool : &never);
}

static const struct type *type_of_like(struct checker *checker, struct node *node)
{
    const struct type *type = type_of(checker, node->children[0]);
    if (!types_agree(type->kind == VALUE_SET ? type->element : type, &type_string))
        mismatch(checker, node->children[0], type, "a String or a Set<String>", "");
    return &type_bool;
}

static const struct type *type_of_tag(struct checker *checker, struct node *node)
{
    struct compiler *compiler = checker->compiler;
    const struct type *owner = type_of(checker, node->children[0]);
    if (owner->kind != VALUE_ENTITY)
        return mismatch(checker, node->children[0], owner, "an entity", "");
    expect(checker, node->children[1], &type_string);
    bool tests = node->function->tag_access == HAS_TAG;
    if (!owner->tags && tests && compiler->standard)
        return &never;
    if (!owner->tags)
        return mismatch(checker, node->children[0], owner, "an entity with tags",
                        "\nthe schema gives that type none");
    uint64_t guard = guard_of_tag(&checker->guards, node);
    if (tests)
        return add_guard(checker, guard) ? &always : &type_bool;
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
    if (take_steps(checker->compiler, formula->condition, formula->demand_count))
        formula_check_request(checker->compiler, formula, &request);
    return &type_bool;
}

static const struct type *type_of_literal(struct checker *checker, const struct node *node)
{
    const struct value *value = &node->value;
    if (value->type != VALUE_SET)
        take_steps(checker->compiler, node, value_steps(value));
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
    if (!take_steps(checker->compiler, node, steps))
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

static bool can_hold(struct checker *checker, const struct rule *rule)
{
    const struct schema_action *action = checker->action;
    bool possible = false;
    for (size_t i = 0; i < action->principals.count && !checker->compiler->failed; i++) {
        for (size_t j = 0; j < action->resources.count; j++) {
            checker->principal = action->principals.items[i];
            checker->resource = action->resources.items[j];
            possible |= type_of(checker, rule->condition) != &never;
            /* Only Weir's few actions need them kept, for `futile_record`. */
            if (checker->compiler->standard)
                arena_free(&checker->types);
        }
    }
    return possible;
}

static void refuse_impossible(struct checker *checker, const struct rule *rule)
{
    struct compiler *compiler = checker->compiler;
    if (!checker->futile_test)
        refuse(compiler, rule->condition->place,
               "the rule can never apply\nno request has the principal, action and resource that "
               "it asks for");
    else
        refuse(compiler, place_within(checker->futile_test->place, checker->futile_name),
               "the rule can never apply, since none of its actions has this field\n%s",
               attribute_advice(compiler, checker->futile_record, checker->futile_name));
}

static void validate_rule(struct compiler *compiler, struct rule *rule, bool *applies)
{
    struct checker checker = {compiler};
    rule->impossible = true;
    for (size_t i = 0; i < compiler->schema->action_count && !compiler->failed; i++) {
        checker.action = &compiler->schema->actions[i];
        applies[i] = (scope_admits_action(rule, checker.action) || !scope_is_well_typed(rule)) &&
                     can_hold(&checker, rule);
        rule->impossible &= !applies[i];
    }
    /* `when { false }` is a fair way to switch a rule off. */
    if (rule->impossible && !checker.deliberate && !compiler->standard)
        refuse_impossible(&checker, rule);
    free(checker.guards.items);
    arena_free(&checker.types);
}

void typecheck_rule(struct compiler *compiler, struct rule *rule, bool *applies)
{
    if (rule->slot.source && !compiler->standard)
        refuse(compiler, rule->slot,
               "this slot makes the rule a template, and Weir links no templates\n"
               "write the entity in its place");
    if (take_steps(compiler, rule->condition, compiler->schema->action_count) && !compiler->lax)
        validate_rule(compiler, rule, applies);
    /* A rule that cannot hold can still fail to evaluate, which the standard reports. */
    for (size_t i = 0; (compiler->standard || compiler->lax) && i < compiler->schema->action_count;
         i++)
        applies[i] = !rule->slot.source && scope_admits_action(rule, &compiler->schema->actions[i]);
}
