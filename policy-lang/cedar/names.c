#include "policy-lang/cedar/names.h"

#include "policy-lang/cedar/function.h"

/* The names that would have been right. */
struct choices {
    struct suggestion suggestion;
    struct buffer list;
};

static void offer(struct choices *choices, struct span name)
{
    suggestion_offer(&choices->suggestion, name);
    buffer_printf(&choices->list, "%s%.*s", choices->list.size ? ", " : "", SPAN_ARG(name));
}

/* Releases `choices`. */
static const char *advise(struct compiler *compiler, struct choices *choices, const char *plural)
{
    const char *all = arena_printf(compiler->arena, "the %s are: %s", plural,
                                   choices->list.size ? choices->list.data : "none");
    buffer_free(&choices->list);
    return did_you_mean(compiler, &choices->suggestion, all);
}

const char *attribute_advice(struct compiler *compiler, const struct type *record, struct span name)
{
    for (size_t i = 0; i < record->attribute_count; i++) {
        const struct attribute *group = &record->attributes[i];
        if (!group->type->open && group->type->kind == VALUE_RECORD &&
            type_attribute(group->type, name))
            return arena_printf(compiler->arena, "did you mean `%.*s.%.*s`?", SPAN_ARG(group->name),
                                SPAN_ARG(name));
    }
    struct choices choices = {{name}};
    for (size_t i = 0; i < record->attribute_count; i++)
        offer(&choices, record->attributes[i].name);
    return advise(compiler, &choices, "fields");
}

static void check_entity_type(struct compiler *compiler, struct place place, struct span name)
{
    const struct schema *schema = compiler->schema;
    if (schema_find_entity_type(schema, name))
        return;
    struct choices choices = {{name}};
    for (size_t i = 0; i < schema->entity_types.count; i++)
        offer(&choices, schema->entity_types.items[i]->name);
    refuse(compiler, place_within(place, name), "unknown entity type `%.*s`\n%s", SPAN_ARG(name),
           advise(compiler, &choices, "types"));
}

static int resolve_action(struct compiler *compiler, const struct node *node)
{
    const struct schema *schema = compiler->schema;
    struct span id = node->value.entity.id;
    int action = schema_find_action(schema, id);
    if (action >= 0)
        return action;
    struct choices choices = {{id}};
    for (size_t i = 0; i < schema->action_count; i++)
        offer(&choices, schema->actions[i].name);
    struct place place = place_within(node->place, id);
    refuse(compiler, place, "unknown action `%s`\n%s", place_excerpt(compiler->arena, place),
           advise(compiler, &choices, "actions"));
    return 0;
}

static void check_entity(struct compiler *compiler, const struct node *node)
{
    check_entity_type(compiler, node->place, node->value.entity.type);
    if (span_equal(node->value.entity.type, compiler->schema->action_type->name))
        resolve_action(compiler, node);
}

static void resolve_predicate(struct compiler *compiler, struct node *node)
{
    const struct schema *schema = compiler->schema;
    struct span type = node->value.entity.type;
    if (!span_equal(type, schema->action_type->name))
        refuse(compiler, place_within(node->place, type),
               "an event pattern starts with an action\nwrite `%.*s::\"...\"`",
               SPAN_ARG(schema->action_type->name));
    node->event.action =
        span_is(node->value.entity.id, "*") ? ANY_ACTION : (size_t)resolve_action(compiler, node);
    int kind = schema_find_kind(schema, node->name);
    if (kind >= 0) {
        node->event.kind = kind;
        return;
    }
    struct choices choices = {{node->name}};
    for (size_t i = 0; i < schema->kind_count; i++)
        offer(&choices, schema->kinds[i].name);
    refuse(compiler, place_within(node->place, node->name), "unknown kind of event `%.*s`\n%s",
           SPAN_ARG(node->name), advise(compiler, &choices, "kinds"));
}

static void become_literal(struct node *node, struct value value)
{
    *node = (struct node){NODE_LITERAL, 1, node->place, .value = value};
}

static void resolve_function(struct compiler *compiler, struct node *node)
{
    const struct function *function = node->function;
    if (!function->constructor) {
        if (node->count != function_arity(function))
            refuse(compiler, node->place, "`%s` takes %s", function->name,
                   function_arity(function) == 1 ? "no argument" : "one argument");
        return;
    }
    const struct node *text = node->count == 1 ? node->children[0] : NULL;
    bool literal = text && text->kind == NODE_LITERAL && text->value.type == VALUE_STRING;
    struct value value = literal ? function->constructor(text->value.string) : (struct value){0};
    if (value.type == VALUE_ABSENT)
        refuse(compiler, node->place, "%s\nwrite it like %s(\"%s\")",
               literal ? "this is malformed or out of range" : "this needs one string in quotes",
               function->name, function->example);
    become_literal(node, value);
}

/* A set of mixed types stays as it is, for the type checker to point at the odd one. */
static void fold_set(struct compiler *compiler, struct node *node)
{
    for (size_t i = 0; i < node->count; i++) {
        const struct node *item = node->children[i];
        const struct value *first = &node->children[0]->value;
        if (item->kind != NODE_LITERAL || item->value.type != first->type ||
            first->type == VALUE_SET ||
            (first->type == VALUE_ENTITY &&
             !span_equal(first->entity.type, item->value.entity.type)))
            return;
    }
    struct value *items = arena_new(compiler->arena, struct value, node->count);
    for (size_t i = 0; i < node->count; i++)
        items[i] = node->children[i]->value;
    become_literal(node, value_set(items, node->count));
}

void resolve_names(struct compiler *compiler, struct node *node)
{
    if (node->kind == NODE_PREDICATE)
        resolve_predicate(compiler, node);
    for (size_t i = 0; i < node->count && !compiler->failed; i++)
        resolve_names(compiler, node->children[i]);
    if (node->kind == NODE_LITERAL && node->value.type == VALUE_ENTITY)
        check_entity(compiler, node);
    else if (node->kind == NODE_IS)
        check_entity_type(compiler, node->place, node->name);
    else if (node->kind == NODE_FUNCTION)
        resolve_function(compiler, node);
    else if (node->kind == NODE_SET)
        fold_set(compiler, node);
}
