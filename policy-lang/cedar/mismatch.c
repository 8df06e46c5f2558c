/* Whether two types fit together, and what to say when they do not. */
#include "policy-lang/cedar/checker.h"
#include "policy-lang/cedar/names.h"

enum {
    MAX_CHECKING_STEPS = 50000000, /* for a whole policy */
    MAX_OWNERS_SHOWN = 8,
};

bool checker_spend(struct compiler *compiler, const struct node *node, size_t steps)
{
    compiler->checking_steps += steps;
    if (compiler->checking_steps > MAX_CHECKING_STEPS)
        refuse(compiler, node->place,
               "checking the policy takes more than %d steps\na rule is checked for each action, "
               "principal type and resource type in its scope, so narrow the scopes",
               MAX_CHECKING_STEPS);
    return !compiler->failed;
}

const struct type *checker_mismatch(struct checker *checker, const struct node *node,
                                    const struct type *type, const char *wanted, const char *advice)
{
    struct arena *arena = checker->compiler->arena;
    if (!checker->compiler->failed)
        refuse(checker->compiler, node->place, "expected %s, but `%s` is %s%s", wanted,
               place_excerpt(arena, node->place), type_describe(arena, type), advice);
    return &type_any;
}

const char *conversion_advice(const struct type *type, const struct type *wanted)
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
    if (a == b || a->kind == VALUE_ABSENT || !checker_spend(checker->compiler, node, 1))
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

const struct type *checker_join(struct checker *checker, const struct node *node,
                                const struct type *type, const struct type *wanted)
{
    const struct type *common = common_type(checker, node, type, wanted);
    if (common)
        return common;
    const char *description = type_describe(checker->compiler->arena, wanted);
    bool alike = string_equal(description, type_describe(checker->compiler->arena, type));
    return checker_mismatch(
        checker, node, type, description,
        alike ? " of another shape\nrecords must have the same fields, of the same "
                "types, and optional alike"
              : conversion_advice(type, wanted));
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

void checker_refuse_attribute(struct checker *checker, const struct node *node,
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
