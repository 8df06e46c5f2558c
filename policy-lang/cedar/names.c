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
    int action = schema_find_action_entity(schema, &node->value);
    if (action >= 0)
        return action;
    struct span id = node->value.entity.id;
    struct choices choices = {{id}};
    for (size_t i = 0; i < schema->action_count; i++)
        if (span_equal(schema->actions[i].type->name, node->value.entity.type))
            offer(&choices, schema->actions[i].name);
    struct place place = place_within(node->place, id);
    refuse(compiler, place, "unknown action `%s`\n%s", place_excerpt(compiler->arena, place),
           advise(compiler, &choices, "actions"));
    return 0;
}

static void check_enumerated(struct compiler *compiler, const struct node *node,
                             const struct type *type)
{
    if (schema_declares(compiler->schema, &node->value))
        return;
    struct span id = node->value.entity.id;
    struct choices choices = {{id}};
    for (size_t i = 0; i < type->ids.set.count; i++)
        offer(&choices, type->ids.set.items[i].string);
    refuse(compiler, place_within(node->place, id),
           "the schema lists the entities of `%.*s`, and this is not one\n%s", SPAN_ARG(type->name),
           advise(compiler, &choices, "ids"));
}

static void check_entity(struct compiler *compiler, const struct node *node)
{
    struct span name = node->value.entity.type;
    const struct type *type = schema_find_entity_type(compiler->schema, name);
    if (!type)
        check_entity_type(compiler, node->place, name);
    else if (names_action_type(name))
        resolve_action(compiler, node);
    else
        check_enumerated(compiler, node, type);
}

static void resolve_predicate(struct compiler *compiler, struct node *node)
{
    const struct schema *schema = compiler->schema;
    struct span type = node->value.entity.type;
    int kind = schema_find_kind(schema, node->name);
    bool any = !compiler->standard && span_is(node->value.entity.id, "*");
    if (compiler->lax) {
        int action = schema_find_action_entity(schema, &node->value);
        node->event.action = any ? ANY_ACTION : action < 0 ? schema->action_count : (size_t)action;
        node->event.kind = kind < 0 ? schema->kind_count : (size_t)kind;
        return;
    }
    if (!names_action_type(type) || !schema_find_entity_type(schema, type))
        refuse(compiler, place_within(node->place, type),
               "an event pattern starts with an action\nwrite `%.*s::\"...\"`",
               SPAN_ARG(schema->action_type->name));
    node->event.action = any ? ANY_ACTION : (size_t)resolve_action(compiler, node);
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

void check_call_form(struct compiler *compiler, const struct node *call)
{
    const struct function *function = call->function;
    const char *miscount = function_miscount(compiler->arena, call);
    if (!function->constructor) {
        if (miscount)
            refuse(compiler, call->place, "%s", miscount);
        return;
    }
    bool literal = !miscount && call->children[0]->kind == NODE_LITERAL;
    if (miscount || literal || compiler->standard)
        refuse(compiler, call->place, "%s\nwrite it like %s(\"%s\")",
               literal && call->children[0]->value.type == VALUE_STRING
                   ? "this is malformed or out of range"
                   : "this needs one string in quotes",
               function->name, function->example);
}

static void resolve_function(struct compiler *compiler, struct node *node, bool temporal)
{
    const struct function *function = node->function;
    const struct node *text = function->constructor && node->count == 1 ? node->children[0] : NULL;
    bool literal = text && text->kind == NODE_LITERAL && text->value.type == VALUE_STRING;
    struct value value = literal ? function->constructor(text->value.string) : (struct value){0};
    if (value.type != VALUE_ABSENT) {
        become_literal(node, value);
        return;
    }
    /* To the standard, a bad call to an extension is an error only where it is reached. */
    if (!compiler->standard || !function_is_extension(function) || temporal)
        check_call_form(compiler, node);
    if (temporal)
        refuse(compiler, node->place, "in a temporal condition, this needs one string in quotes");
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

static void resolve(struct compiler *compiler, struct node *node, bool temporal)
{
    if (node->kind == NODE_PREDICATE)
        resolve_predicate(compiler, node);
    for (size_t i = 0; i < node->count && !compiler->failed; i++)
        resolve(compiler, node->children[i], temporal || node->kind == NODE_TEMPORAL);
    if (compiler->failed)
        return;
    if (node->kind == NODE_LITERAL && node->value.type == VALUE_ENTITY && !compiler->lax)
        check_entity(compiler, node);
    else if (node->kind == NODE_IS && !compiler->lax)
        check_entity_type(compiler, node->place, node->name);
    else if (node->kind == NODE_FUNCTION)
        resolve_function(compiler, node, temporal);
    else if (node->kind == NODE_SET)
        fold_set(compiler, node);
}

void resolve_names(struct compiler *compiler, struct node *node)
{
    resolve(compiler, node, false);
}
