/* The built-in schema, written as Cedar and Dogwood would have it. */
#include <jansson.h>

#include "policy-lang/engine.h"
#include "policy-lang/schemas/schemas.h"
#include "policy-lang/syntax/tree.h"

/* Cedar's context has no `output`, but an event schema takes that of a response from there. */
static struct attribute output_of(const struct schema_action *action)
{
    struct attribute output = *type_attribute(action->events[EVENT_RESPONSE], SPAN("output"));
    output.optional = true;
    output.about = "Only in `response` events; a request's context never has it";
    return output;
}

static void add_attribute(struct buffer *out, const struct attribute *attribute, int indent)
{
    const struct type *type = attribute->type;
    if (attribute->about && type->attribute_count)
        buffer_printf(out, "%*s// %s\n", indent, "", attribute->about);
    buffer_printf(out, "%*s%s%.*s%s: ", indent, "", type->open ? "@" OPEN_ANNOTATION " " : "",
                  SPAN_ARG(attribute->name), attribute->optional ? "?" : "");
    if (type->attribute_count) {
        buffer_add_string(out, "{\n");
        for (size_t i = 0; i < type->attribute_count; i++)
            add_attribute(out, &type->attributes[i], indent + 2);
        buffer_printf(out, "%*s},\n", indent, "");
        return;
    }
    if (type->kind == VALUE_RECORD)
        buffer_add_string(out, "{}");
    else if (type->kind == VALUE_SET)
        buffer_printf(out, "Set<%.*s>", SPAN_ARG(type_name(type->element)));
    else
        buffer_printf(out, "%.*s", SPAN_ARG(type_name(type)));
    buffer_printf(out, ", // %s%s\n", attribute->about,
                  attribute->may_be_unknown ? ". May be unknown" : "");
}

static void add_action(struct buffer *out, const struct schema_action *action)
{
    buffer_printf(out, "\n// %s\naction \"%.*s\" appliesTo {\n", action->about,
                  SPAN_ARG(action->name));
    buffer_printf(out, "  principal: %.*s,\n  resource: %.*s,\n  context: {\n",
                  SPAN_ARG(action->principals.items[0]->name),
                  SPAN_ARG(action->resources.items[0]->name));
    for (size_t i = 0; i < action->context->attribute_count; i++)
        add_attribute(out, &action->context->attributes[i], 4);
    struct attribute output = output_of(action);
    add_attribute(out, &output, 4);
    buffer_add_string(out, "  },\n};\n");
}

void vocabulary_add_cedar(struct buffer *out)
{
    const struct schema *schema = &builtin_schema;
    buffer_add_string(out, "// Weir's vocabulary. `weir policy schema --events` prints the events "
                           "of each action.\n// A record marked @" OPEN_ANNOTATION
                           " may have any members. Other tools take it to be empty.\n\n");
    for (size_t i = 0; i < schema->entity_types.count; i++) {
        const struct type *type = schema->entity_types.items[i];
        if (!type->of_actions)
            buffer_printf(out, "entity %.*s; // %s\n", SPAN_ARG(type->name), type->about);
    }
    for (size_t i = 0; i < schema->action_count; i++)
        add_action(out, &schema->actions[i]);
}

static json_t *type_json(const struct type *type);

static void add_attribute_json(json_t *record, const struct attribute *attribute)
{
    json_t *json = type_json(attribute->type);
    json_t *annotations = json_pack("{s:s*, s:s*}", "doc", attribute->about, OPEN_ANNOTATION,
                                    attribute->type->open ? "" : NULL);
    if (attribute->optional)
        json_object_set_new(json, "required", json_false());
    if (json_object_size(annotations))
        json_object_set(json, "annotations", annotations);
    json_decref(annotations);
    json_object_set_new(json_object_get(record, "attributes"), attribute->name.data, json);
}

static json_t *type_json(const struct type *type)
{
    if (type->kind == VALUE_BOOL)
        return json_pack("{s:s}", "type", "Boolean");
    if (type->kind == VALUE_LONG || type->kind == VALUE_STRING)
        return json_pack("{s:s}", "type", type_name(type).data);
    if (type->kind == VALUE_SET)
        return json_pack("{s:s, s:o}", "type", "Set", "element", type_json(type->element));
    if (type->kind != VALUE_RECORD)
        return json_pack("{s:s, s:s}", "type", "Extension", "name", type_name(type).data);
    json_t *record = json_pack("{s:s, s:{}}", "type", "Record", "attributes");
    for (size_t i = 0; i < type->attribute_count; i++)
        add_attribute_json(record, &type->attributes[i]);
    return record;
}

static json_t *action_json(const struct schema_action *action)
{
    json_t *context = type_json(action->context);
    struct attribute output = output_of(action);
    add_attribute_json(context, &output);
    return json_pack("{s:{s:s}, s:{s:[s], s:[s], s:o}}", "annotations", "doc", action->about,
                     "appliesTo", "principalTypes", action->principals.items[0]->name.data,
                     "resourceTypes", action->resources.items[0]->name.data, "context", context);
}

void vocabulary_add_json(struct buffer *out)
{
    const struct schema *schema = &builtin_schema;
    json_t *types = json_object(), *actions = json_object();
    for (size_t i = 0; i < schema->entity_types.count; i++) {
        const struct type *type = schema->entity_types.items[i];
        if (!type->of_actions)
            json_object_set_new(types, type->name.data,
                                json_pack("{s:{s:s}}", "annotations", "doc", type->about));
    }
    for (size_t i = 0; i < schema->action_count; i++)
        json_object_set_new(actions, schema->actions[i].name.data,
                            action_json(&schema->actions[i]));
    json_t *whole = json_pack("{s:{s:o, s:o}}", "", "entityTypes", types, "actions", actions);
    cleanup_free char *text = json_dumps(whole, JSON_INDENT(2));
    json_decref(whole);
    buffer_printf(out, "%s\n", text ?: "");
}

static void add_event_field(struct buffer *out, const struct schema_action *action,
                            const struct attribute *field)
{
    if (field->type->kind == VALUE_RECORD) {
        buffer_printf(out, "  ...%.*ss(A),\n", SPAN_ARG(field->name));
        return;
    }
    struct span type = field->type == action->principals.items[0]  ? SPAN("principalType(A)")
                       : field->type == action->resources.items[0] ? SPAN("resourceType(A)")
                                                                   : type_name(field->type);
    buffer_printf(out, "  %.*s: %.*s, // %s\n", SPAN_ARG(field->name), SPAN_ARG(type),
                  field->about);
}

void vocabulary_add_events(struct buffer *out)
{
    const struct schema *schema = &builtin_schema;
    const struct schema_action *action = schema->actions; /* the events of all are alike */
    cleanup_arena struct arena arena = {0};
    buffer_printf(out,
                  "// The events of each of Weir's actions. Nothing is pinned, so a pattern sees "
                  "every agent.\n\nmax_window = %s\n",
                  window_describe(&arena, schema->max_window));
    for (size_t i = 0; i < schema->kind_count; i++) {
        const struct schema_kind *kind = &schema->kinds[i];
        buffer_printf(out, "\n// %s\n%sevent <A>::%.*s {\n", kind->about,
                      kind->decides ? "decision " : "", SPAN_ARG(kind->name));
        for (size_t j = 0; j < action->events[i]->attribute_count; j++)
            add_event_field(out, action, &action->events[i]->attributes[j]);
        buffer_add_string(out, "}\n");
    }
}
