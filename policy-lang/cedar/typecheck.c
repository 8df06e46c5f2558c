#include "policy-lang/cedar/typecheck.h"

#include "policy-lang/cedar/function.h"
#include "policy-lang/cedar/names.h"
#include "policy-lang/temporal/formula.h"

struct checker {
    struct compiler *compiler;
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

static const struct type *type_of(struct checker *checker, struct node *node);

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

static const struct type *require(struct checker *checker, const struct node *node,
                                  const struct type *type, const struct type *wanted)
{
    if (types_agree(type, wanted))
        return type;
    return mismatch(checker, node, type, type_describe(checker->compiler->arena, wanted),
                    conversion_advice(type, wanted));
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
        if (path_type(&schema->actions[i], node))
            buffer_printf(&owners, "%s%.*s::\"%.*s\"", count++ ? ", " : "",
                          SPAN_ARG(schema->action_type->name), SPAN_ARG(schema->actions[i].name));
    }
    struct place place = place_within(node->place, node->name);
    const char *parent = place_excerpt(compiler->arena, node->children[0]->place);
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
    const struct type *record = type_of(checker, node->children[0]);
    const struct attribute *attribute = type_attribute(record, node->name);
    if (attribute)
        return attribute->type;
    if (!checker->compiler->failed)
        refuse_attribute(checker, node, record);
    return &type_any;
}

static const struct type *type_of_has(struct checker *checker, struct node *node)
{
    const struct type *type = type_of(checker, node->children[0]);
    for (size_t i = 0; i < node->path.count; i++) {
        if (type->open || type->kind == VALUE_ABSENT) {
            node->looks_in_open_record = true;
            return &type_bool;
        }
        if (type->kind != VALUE_RECORD && type->kind != VALUE_ENTITY)
            refuse(checker->compiler, node->place,
                   "`has` looks for a field of a record, but for %.*s this is %s\n"
                   "narrow the rule's scope; to look in a set, write `set.contains(item)`",
                   SPAN_ARG(checker->action->name), type_describe(checker->compiler->arena, type));
        const struct attribute *attribute = type_attribute(type, node->path.items[i]);
        if (!attribute) {
            checker->futile_test = node;
            checker->futile_record = type;
            checker->futile_name = node->path.items[i];
            return &never;
        }
        type = attribute->type;
    }
    return &always;
}

static const struct type *type_of_chain(struct checker *checker, struct node *node)
{
    const struct type *decisive = settled(node->kind == NODE_OR);
    const struct type *result = settled(node->kind != NODE_OR);
    for (size_t i = 0; i < node->count; i++) {
        const struct type *operand = expect(checker, node->children[i], &type_bool);
        if (operand == decisive)
            return decisive;
        if (operand != result)
            result = &type_bool;
    }
    return result;
}

static const struct type *negation_of(const struct type *type)
{
    return type == &always ? &never : type == &never ? &always : &type_bool;
}

/* A type that covers both `first` and that of `node`. */
static const struct type *join(struct checker *checker, const struct type *first, struct node *node)
{
    const struct type *second = expect(checker, node, first);
    if (first == second)
        return first;
    if (is_untyped(second))
        return second;
    return first->kind == VALUE_BOOL ? &type_bool : first;
}

/* Inside a record, a settled condition must not pass for the type of another record's field. */
static const struct type *unsettled(const struct type *type)
{
    return type->kind == VALUE_BOOL ? &type_bool : type;
}

static const struct type *type_of_if(struct checker *checker, struct node *node)
{
    const struct type *test = expect(checker, node->children[0], &type_bool);
    if (test == &always || test == &never)
        return type_of(checker, node->children[test == &always ? 1 : 2]);
    return join(checker, type_of(checker, node->children[1]), node->children[2]);
}

static const struct type *type_of_set(struct checker *checker, struct node *node)
{
    const struct type *element = type_of(checker, node->children[0]);
    for (size_t i = 1; i < node->count; i++)
        element = join(checker, element, node->children[i]);
    return type_set_of(checker->compiler->arena, element);
}

static const struct type *type_of_record(struct checker *checker, struct node *node)
{
    struct arena *arena = checker->compiler->arena;
    struct attribute *attributes = arena_new(arena, struct attribute, node->count);
    for (size_t i = 0; i < node->count; i++) {
        const struct node *field = node->children[i];
        attributes[i] =
            (struct attribute){field->name, unsettled(type_of(checker, field->children[0]))};
    }
    struct type *record = arena_new(arena, struct type, 1);
    *record = (struct type){VALUE_RECORD, .attributes = attributes, .attribute_count = node->count};
    return record;
}

/* Whether `entity` is, or is among, `group`, which must be entities. */
static const struct type *type_of_match(struct checker *checker, const struct node *entity,
                                        const struct node *group)
{
    if (entity->kind != NODE_ACTION || group->kind != NODE_LITERAL)
        return &type_bool;
    struct value action =
        value_entity(checker->compiler->schema->action_type->name, checker->action->name);
    return settled(group->value.type == VALUE_SET ? value_set_contains(&group->value, &action)
                                                  : value_compare(&group->value, &action) == 0);
}

static const struct type *type_of_comparison(struct checker *checker, struct node *node)
{
    struct node *left_node = node->children[0], *right_node = node->children[1];
    const struct type *left = type_of(checker, left_node), *right = type_of(checker, right_node);
    node->untyped |= left->kind == VALUE_ABSENT || right->kind == VALUE_ABSENT;
    if (!comparison_orders(node->comparison) && left->kind == VALUE_ENTITY &&
        right->kind == VALUE_ENTITY) {
        const struct type *equal = !types_agree(left, right) ? &never
                                   : left_node->kind == NODE_ACTION
                                       ? type_of_match(checker, left_node, right_node)
                                       : type_of_match(checker, right_node, left_node);
        return node->comparison == EQUAL ? equal : negation_of(equal);
    }
    require(checker, right_node, right, left);
    bool known = left->kind != VALUE_ABSENT;
    enum value_type kind = known ? left->kind : right->kind;
    if (comparison_orders(node->comparison) && kind != VALUE_ABSENT && kind != VALUE_LONG &&
        kind != VALUE_DATETIME && kind != VALUE_DURATION)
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
    if (!types_agree(entity, member))
        return &never;
    return type_of_match(checker, node->children[0], node->children[1]);
}

static const struct type *type_of_like(struct checker *checker, struct node *node)
{
    const struct type *type = type_of(checker, node->children[0]);
    if (!types_agree(type->kind == VALUE_SET ? type->element : type, &type_string))
        mismatch(checker, node->children[0], type, "a String or a Set<String>", "");
    return &type_bool;
}

static const struct type *type_of_function(struct checker *checker, struct node *node)
{
    const struct function *function = node->function;
    const struct type *receiver = expect(checker, node->children[0], function->parameters[0]);
    if (node->count == 1)
        return function->result;
    const struct type *argument = expect(checker, node->children[1], function->parameters[1]);
    if (function->parameters[0]->kind != VALUE_SET)
        return function->result;

    bool one_item = function->parameters[1]->kind != VALUE_SET;
    node->untyped |= is_untyped(receiver) || is_untyped(argument);
    if (receiver->kind == VALUE_SET)
        require(checker, node->children[1], argument, one_item ? receiver->element : receiver);
    return one_item ? type_of_match(checker, node->children[1], node->children[0]) : &type_bool;
}

static const struct type *type_of_formula(struct checker *checker, const struct formula *formula)
{
    for (size_t i = 0; i < formula->slot_count; i++) {
        const struct slot *slot = &formula->slots[i];
        if (!slot->source)
            continue;
        const struct type *type = expect(checker, slot->source, slot->type);
        if (type->kind == VALUE_DATETIME)
            mismatch(checker, slot->source, type, "a value that temporal conditions can compare",
                     "\ntest the time in a `when { ... }` clause");
    }
    return &type_bool;
}

static const struct type *type_of_literal(struct checker *checker, const struct value *value)
{
    if (value->type != VALUE_BOOL)
        return type_of_value(checker->compiler->schema, checker->compiler->arena, value);
    checker->deliberate = true;
    return settled(value->boolean);
}

static const struct type *type_of(struct checker *checker, struct node *node)
{
    switch (node->kind) {
    case NODE_LITERAL:
        return type_of_literal(checker, &node->value);
    case NODE_PRINCIPAL:
        return checker->principal;
    case NODE_ACTION:
        return checker->compiler->schema->action_type;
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
    case NODE_OR:
        return type_of_chain(checker, node);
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
    for (size_t i = 0; i < action->principals.count; i++) {
        for (size_t j = 0; j < action->resources.count; j++) {
            checker->principal = action->principals.items[i];
            checker->resource = action->resources.items[j];
            possible |= type_of(checker, rule->condition) != &never;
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

void typecheck_rule(struct compiler *compiler, const struct rule *rule, bool *applies)
{
    struct checker checker = {compiler};
    bool possible = false;
    for (size_t i = 0; i < compiler->schema->action_count && !compiler->failed; i++) {
        checker.action = &compiler->schema->actions[i];
        applies[i] = can_hold(&checker, rule);
        possible |= applies[i];
    }
    /* `when { false }` is a fair way to switch a rule off. */
    if (!possible && !checker.deliberate)
        refuse_impossible(&checker, rule);
}
