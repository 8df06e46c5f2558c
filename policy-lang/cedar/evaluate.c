#include "policy-lang/cedar/evaluate.h"

#include <sys/param.h>

#include "policy-lang/cedar/function.h"
#include "policy-lang/cedar/like.h"

enum {
    STEPS_PER_FAULT = 200 /* for putting it into words */
};

void evaluation_fail(struct evaluation *evaluation, const char *format, ...)
{
    if (evaluation->fault)
        return;
    if (evaluation->work > 0)
        evaluation->work = MAX(0, evaluation->work - STEPS_PER_FAULT);
    cleanup_buffer struct buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    evaluation->fault = arena_span(evaluation->arena, buffer_span(&text));
}

void evaluation_reject(struct evaluation *evaluation, const char *what, const struct value *value,
                       const char *wanted)
{
    cleanup_buffer struct buffer shown = {0};
    value_describe(&shown, value);
    if (value->type == VALUE_ABSENT)
        evaluation_fail(evaluation, "%s is missing", what);
    else
        evaluation_fail(evaluation, "%s is %s, which is not a usable %s", what,
                        buffer_string(&shown), wanted);
}

void evaluation_lack(struct evaluation *evaluation, struct span field)
{
    if (evaluation->fault)
        return;
    evaluation_fail(evaluation, "its %.*s is unknown", SPAN_ARG(field));
    evaluation->unknown = evaluation->fault;
}

static struct value reject(struct evaluation *evaluation, const struct node *node,
                           struct value value, enum value_type wanted)
{
    if (!evaluation->fault)
        evaluation_reject(evaluation, place_excerpt(evaluation->arena, node->place), &value,
                          value_type_name(wanted));
    return (struct value){0};
}

static struct value overflow(struct evaluation *evaluation, const struct node *node)
{
    evaluation_fail(evaluation, "%s overflows", place_excerpt(evaluation->arena, node->place));
    return (struct value){0};
}

size_t value_steps(const struct value *value)
{
    size_t steps = 1;
    if (value->type == VALUE_STRING)
        steps += value->string.size / BYTES_PER_STEP;
    if (value->type == VALUE_ENTITY)
        steps += (value->entity.type.size + value->entity.id.size) / BYTES_PER_STEP;
    for (size_t i = 0; value->type == VALUE_SET && i < value->set.count; i++)
        steps += value_steps(&value->set.items[i]);
    for (size_t i = 0; value->type == VALUE_RECORD && i < value->record.count; i++)
        steps += value->record.fields[i].name.size / BYTES_PER_STEP +
                 value_steps(&value->record.fields[i].value);
    return steps;
}

int64_t work_for_size(const struct value *value)
{
    enum {
        PER_BYTE = 4,
        PER_MEMBER = 32,
    };
    int64_t work = value->type == VALUE_STRING ? PER_BYTE * (int64_t)value->string.size : 0;
    for (size_t i = 0; value->type == VALUE_SET && i < value->set.count; i++)
        work += PER_MEMBER + work_for_size(&value->set.items[i]);
    for (size_t i = 0; value->type == VALUE_RECORD && i < value->record.count; i++)
        work += PER_MEMBER + PER_BYTE * (int64_t)value->record.fields[i].name.size +
                work_for_size(&value->record.fields[i].value);
    return work;
}

/* The comparisons that it takes to place one item among `count`. */
static size_t bisections(size_t count)
{
    return 64 - __builtin_clzll(count | 1);
}

bool evaluation_finds_lookalike(struct evaluation *evaluation, struct value record,
                                struct span name)
{
    size_t count = record.type == VALUE_RECORD ? record.record.count : 0;
    return evaluation_spend(evaluation, count * (2 + name.size)) &&
           value_has_lookalike(record, name);
}

struct value evaluate_as(struct evaluation *evaluation, const struct node *node,
                         enum value_type type)
{
    struct value value = evaluate(evaluation, node);
    if (evaluation->fault || (type != VALUE_ABSENT && value.type != type))
        return reject(evaluation, node, value, type);
    return value;
}

bool evaluate_condition(struct evaluation *evaluation, const struct node *node)
{
    struct value value = evaluate_as(evaluation, node, VALUE_BOOL);
    return !evaluation->fault && value.boolean;
}

/* Of a field that `record` lacks: whether that is the request's input, which has it unseen. */
static bool is_unknown(const struct evaluation *evaluation, struct value record, struct span name)
{
    const struct event *event = evaluation->event;
    struct value input = value_field(event->context, SPAN("input"));
    if (record.type != VALUE_RECORD || input.type != VALUE_RECORD ||
        record.record.fields != input.record.fields)
        return false;
    const struct attribute *group =
        type_attribute(evaluation->schema->actions[event->action].context, SPAN("input"));
    const struct attribute *field = group ? type_attribute(group->type, name) : NULL;
    return field && field->may_be_unknown;
}

/* The record itself, or an entity's. Absent if it has none. */
static struct value attributes_of(const struct evaluation *evaluation, struct value owner)
{
    if (owner.type != VALUE_ENTITY)
        return owner;
    const struct entity *entity = entities_find(evaluation->event->entities, &owner);
    return entity ? entity->attributes : (struct value){0};
}

/* For an attribute or tag that `uid` lacks. */
static struct value reject_entity(struct evaluation *evaluation, const struct value *uid,
                                  const char *what, struct span name)
{
    cleanup_buffer struct buffer text = {0};
    value_describe(&text, uid);
    bool exists = entities_find(evaluation->event->entities, uid) ||
                  schema_find_action_entity(evaluation->schema, uid) >= 0;
    buffer_printf(&text, " %s no %s ", exists ? "has" : "is not among the entities, so it has",
                  what);
    value_describe(&text, &(struct value){VALUE_STRING, .string = name});
    evaluation_fail(evaluation, "%s", buffer_string(&text));
    return (struct value){0};
}

static struct value evaluate_entity_attribute(struct evaluation *evaluation,
                                              const struct value *uid, struct span name)
{
    struct value value = value_field(attributes_of(evaluation, *uid), name);
    return value.type == VALUE_ABSENT ? reject_entity(evaluation, uid, "attribute", name) : value;
}

static struct value evaluate_attribute(struct evaluation *evaluation, const struct node *node)
{
    struct value record = evaluate(evaluation, node->children[0]);
    if (!evaluation->fault && record.type == VALUE_ENTITY)
        return evaluate_entity_attribute(evaluation, &record, node->name);
    if (evaluation->fault || record.type != VALUE_RECORD)
        return reject(evaluation, node->children[0], record, VALUE_RECORD);
    struct value value = value_field(record, node->name);
    if (value.type == VALUE_ABSENT && is_unknown(evaluation, record, node->name))
        evaluation_lack(evaluation, node->name);
    if (value.type == VALUE_ABSENT || value.type == VALUE_FOREIGN)
        return reject(evaluation, node, value, VALUE_ABSENT);
    return value;
}

static void refuse_lookalike(struct evaluation *evaluation, struct value record, struct span name)
{
    if (evaluation_finds_lookalike(evaluation, record, name))
        evaluation_fail(evaluation, "`%.*s` is spelt in another case, which some servers accept",
                        SPAN_ARG(name));
}

static struct value evaluate_has(struct evaluation *evaluation, const struct node *node)
{
    struct value value = evaluate(evaluation, node->children[0]);
    for (size_t i = 0; i < node->path.count && value.type != VALUE_ABSENT; i++) {
        if (value.type != VALUE_RECORD && value.type != VALUE_ENTITY)
            evaluation_fail(evaluation, "%s looks inside a %s",
                            place_excerpt(evaluation->arena, node->place),
                            value_type_name(value.type));
        struct value record = attributes_of(evaluation, value);
        value = value_field(record, node->path.items[i]);
        /* Were it false, `has refs && ...` would let an unreadable push past a forbid. */
        if (value.type == VALUE_ABSENT && is_unknown(evaluation, record, node->path.items[i]))
            return value_bool(true);
        if (value.type == VALUE_ABSENT && node->looks_in_open_record)
            refuse_lookalike(evaluation, record, node->path.items[i]);
    }
    return value_bool(value.type != VALUE_ABSENT);
}

static struct value evaluate_set(struct evaluation *evaluation, const struct node *node)
{
    struct value *items = arena_new(evaluation->arena, struct value, node->count);
    for (size_t i = 0; i < node->count; i++) {
        items[i] = evaluate(evaluation, node->children[i]);
        if (!evaluation_spend(evaluation, value_steps(&items[i]) * 2 * bisections(node->count)))
            return (struct value){0};
    }
    return value_set(items, node->count);
}

static struct value evaluate_record(struct evaluation *evaluation, const struct node *node)
{
    struct field *fields = arena_new(evaluation->arena, struct field, node->count);
    for (size_t i = 0; i < node->count; i++) {
        const struct node *field = node->children[i];
        fields[i] = (struct field){field->name, evaluate(evaluation, field->children[0])};
    }
    return (struct value){.type = VALUE_RECORD, .record = {fields, node->count}};
}

/* An unknown value does not matter where a later operand settles the chain. */
static struct value evaluate_chain(struct evaluation *evaluation, const struct node *node)
{
    bool decisive = node->kind == NODE_OR;
    const char *unknown = NULL;
    for (size_t i = 0; i < node->count && !evaluation->fault; i++) {
        bool value = evaluate_condition(evaluation, node->children[i]);
        if (!evaluation->fault && value == decisive)
            return value_bool(decisive);
        if (evaluation->fault && evaluation->fault == evaluation->unknown)
            unknown = take_pointer(&evaluation->fault);
    }
    if (unknown && !evaluation->fault)
        evaluation->fault = evaluation->unknown = unknown;
    return value_bool(!decisive);
}

static struct value evaluate_comparison(struct evaluation *evaluation, const struct node *node)
{
    const struct node *left_node = node->children[0], *right_node = node->children[1];
    struct value left = evaluate(evaluation, left_node), right = evaluate(evaluation, right_node);
    bool orders = comparison_orders(node->comparison);
    /* Were "500" == 500 merely false, quoting a number would slip past a forbid. */
    if (left.type != right.type && (orders || node->untyped)) {
        if (right_node->kind == NODE_LITERAL || left_node->kind == NODE_ATTRIBUTE)
            return reject(evaluation, left_node, left, right.type);
        return reject(evaluation, right_node, right, left.type);
    }
    if (orders && !value_type_is_ordered(left.type))
        return reject(evaluation, left_node, left, VALUE_LONG);
    if (left.type == VALUE_STRING && left.string.size != right.string.size)
        return value_bool(node->comparison == NOT_EQUAL);
    if (!evaluation_spend(evaluation, value_steps(&right)))
        return (struct value){0};
    return value_bool(comparison_holds(node->comparison, value_compare(&left, &right)));
}

static struct value evaluate_arithmetic(struct evaluation *evaluation, const struct node *node)
{
    int64_t left = evaluate_as(evaluation, node->children[0], VALUE_LONG).number;
    int64_t right = evaluate_as(evaluation, node->children[1], VALUE_LONG).number;
    int64_t result;
    bool overflowed = node->kind == NODE_ADD        ? __builtin_add_overflow(left, right, &result)
                      : node->kind == NODE_SUBTRACT ? __builtin_sub_overflow(left, right, &result)
                                                    : __builtin_mul_overflow(left, right, &result);
    return overflowed ? overflow(evaluation, node) : value_long(result);
}

/* As for ==, the items of a set whose type nothing has checked must be of the type sought. */
static void require_items(struct evaluation *evaluation, const struct node *node,
                          const struct value *set, enum value_type type)
{
    if (!set->set.count)
        return;
    /* Items sort by type first. */
    const struct value *first = set->set.items, *last = first + set->set.count - 1;
    const struct value *odd = first->type != type ? first : last;
    if (odd->type != type)
        evaluation_reject(evaluation,
                          arena_printf(evaluation->arena, "an item of %s",
                                       place_excerpt(evaluation->arena, node->place)),
                          odd, value_type_name(type));
}

/* Whether `entity` is below one of the `groups`: in the schema if it is an action, or in the store.
 */
static bool descends(struct evaluation *evaluation, const struct value *entity,
                     const struct value *groups)
{
    int action = names_action_type(entity->entity.type)
                     ? schema_find_action_entity(evaluation->schema, entity)
                     : -1;
    const struct value *above = action < 0 ? NULL : &evaluation->schema->actions[action].groups;
    for (size_t i = 0; above && above->type == VALUE_SET && i < above->set.count; i++)
        if (!evaluation_spend(evaluation, 1) || value_set_contains(groups, &above->set.items[i]))
            return true;

    const struct entities *store = evaluation->event->entities;
    struct ancestry *ancestry = &evaluation->ancestry;
    ancestry->arena = evaluation->arena;
    for (size_t i = 0; store && i < groups->set.count; i++) {
        ancestry->steps = 1;
        bool found = entities_descends(store, ancestry, entity, &groups->set.items[i]);
        if (!evaluation_spend(evaluation, ancestry->steps) || found)
            return true;
    }
    return false;
}

static bool is_in(struct evaluation *evaluation, const struct value *entity,
                  const struct node *group_node)
{
    struct value group = evaluate(evaluation, group_node);
    struct value groups = {VALUE_SET, .set = {&group, 1}};
    if (group.type == VALUE_SET) {
        groups = group;
        require_items(evaluation, group_node, &groups, VALUE_ENTITY);
    } else if (group.type != VALUE_ENTITY) {
        reject(evaluation, group_node, group, VALUE_ENTITY);
    }
    return evaluation_spend(evaluation, value_steps(entity) * bisections(groups.set.count)) &&
           (value_set_contains(&groups, entity) || descends(evaluation, entity, &groups));
}

static struct value evaluate_membership(struct evaluation *evaluation, const struct node *node)
{
    struct value entity = evaluate_as(evaluation, node->children[0], VALUE_ENTITY);
    if (evaluation->fault || (node->kind == NODE_IS && !span_equal(entity.entity.type, node->name)))
        return value_bool(false);
    return value_bool(node->count == 1 || is_in(evaluation, &entity, node->children[1]));
}

static struct value evaluate_like(struct evaluation *evaluation, const struct node *node)
{
    struct value text = evaluate(evaluation, node->children[0]);
    if (text.type == VALUE_SET)
        require_items(evaluation, node->children[0], &text, VALUE_STRING);
    else if (text.type != VALUE_STRING)
        return reject(evaluation, node->children[0], text, VALUE_STRING);
    return value_bool(value_like(evaluation, &text, node->glob));
}

static void check_sought_items(struct evaluation *evaluation, const struct node *node,
                               const struct value *arguments)
{
    const struct value *set = &arguments[0], *sought = &arguments[1];
    if (!set->set.count)
        return;
    if (node->function->parameters[1]->kind == VALUE_SET) {
        if (sought->set.count)
            require_items(evaluation, node->children[0], set, sought->set.items[0].type);
        require_items(evaluation, node->children[1], sought, set->set.items[0].type);
    } else if (node->children[0]->kind != NODE_LITERAL) {
        require_items(evaluation, node->children[0], set, sought->type);
    } else if (set->set.items[0].type != sought->type) {
        reject(evaluation, node->children[1], *sought, set->set.items[0].type);
    }
}

static struct value access_tag(struct evaluation *evaluation, enum tag_access access,
                               const struct value *uid, struct span name)
{
    const struct entity *entity = entities_find(evaluation->event->entities, uid);
    struct value tag = entity ? value_field(entity->tags, name) : (struct value){0};
    if (access == HAS_TAG)
        return value_bool(tag.type != VALUE_ABSENT);
    return tag.type == VALUE_ABSENT ? reject_entity(evaluation, uid, "tag", name) : tag;
}

static struct value construct(struct evaluation *evaluation, const struct node *node,
                              const struct value *text)
{
    if (!evaluation_spend(evaluation, text->string.size))
        return (struct value){0};
    struct value value = node->function->constructor(text->string);
    if (value.type == VALUE_ABSENT)
        return reject(evaluation, node->children[0], *text, node->function->result->kind);
    return value;
}

static struct value evaluate_function(struct evaluation *evaluation, const struct node *node)
{
    const struct function *function = node->function;
    if (node->count != function_arity(function)) {
        evaluation_fail(evaluation, "%s", function_miscount(evaluation->arena, node));
        return (struct value){0};
    }
    struct value arguments[2] = {{0}};
    for (size_t i = 0; i < node->count; i++)
        arguments[i] = evaluate_as(evaluation, node->children[i], function->parameters[i]->kind);
    size_t passes = arguments[0].type == VALUE_SET ? bisections(arguments[0].set.count) : 1;
    if (!evaluation_spend(evaluation, passes * value_steps(&arguments[1])))
        return (struct value){0};
    if (function->constructor)
        return construct(evaluation, node, &arguments[0]);
    if (function->tag_access)
        return access_tag(evaluation, function->tag_access, &arguments[0], arguments[1].string);
    if (node->untyped)
        check_sought_items(evaluation, node, arguments);
    struct value result = function->apply(arguments, function->constant);
    return result.type == VALUE_ABSENT ? overflow(evaluation, node) : result;
}

struct value evaluate(struct evaluation *evaluation, const struct node *node)
{
    if (!evaluation_spend(evaluation, 1))
        return (struct value){0};
    switch (node->kind) {
    case NODE_LITERAL:
        return node->value;
    case NODE_PRINCIPAL:
        return evaluation->event->principal;
    case NODE_ACTION:
        return schema_action_entity(&evaluation->schema->actions[evaluation->event->action]);
    case NODE_RESOURCE:
        return evaluation->event->resource;
    case NODE_CONTEXT:
        return evaluation->event->context;
    case NODE_ATTRIBUTE:
        return evaluate_attribute(evaluation, node);
    case NODE_SET:
        return evaluate_set(evaluation, node);
    case NODE_RECORD:
        return evaluate_record(evaluation, node);
    case NODE_AND:
    case NODE_OR:
        return evaluate_chain(evaluation, node);
    case NODE_NOT:
        return value_bool(!evaluate_condition(evaluation, node->children[0]));
    case NODE_IF:
        return evaluate(evaluation,
                        node->children[evaluate_condition(evaluation, node->children[0]) ? 1 : 2]);
    case NODE_COMPARE:
        return evaluate_comparison(evaluation, node);
    case NODE_ADD:
    case NODE_SUBTRACT:
    case NODE_MULTIPLY:
        return evaluate_arithmetic(evaluation, node);
    case NODE_IN:
    case NODE_IS:
        return evaluate_membership(evaluation, node);
    case NODE_HAS:
        return evaluate_has(evaluation, node);
    case NODE_LIKE:
        return evaluate_like(evaluation, node);
    case NODE_FUNCTION:
        return evaluate_function(evaluation, node);
    case NODE_TEMPORAL:
        return value_bool(evaluation->temporal(evaluation, node->formula));
    default:
        abort(); /* the parser puts no other kind in a Cedar expression */
    }
}
