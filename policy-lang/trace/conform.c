#include "policy-lang/trace/conform.h"

/* The way down to a value, innermost name first. */
struct trail {
    const struct trail *outer;
    struct span name;
};

struct inspection {
    const struct schema *schema;
    struct arena *arena;
    enum extra_fields extra;
};

static const char *value_misfit(struct inspection *inspection, const struct trail *trail,
                                const struct value *value, const struct type *type);

static const char *trail_text(struct arena *arena, const struct trail *trail)
{
    if (!trail->outer)
        return arena_span(arena, trail->name);
    return arena_printf(arena, "%s.%.*s", trail_text(arena, trail->outer), SPAN_ARG(trail->name));
}

static const char *describe(struct arena *arena, const struct value *value)
{
    if (value->type == VALUE_ABSENT)
        return "absent";
    return value_text(arena, value);
}

/* The first field that must be there if the attribute is absent, or NULL. An event's groups need be
 * there only for the sake of their fields. */
static const char *lack(struct inspection *inspection, const struct trail *trail,
                        const struct attribute *attribute)
{
    if (attribute->optional || attribute->may_be_unknown)
        return NULL;
    if (inspection->extra == ALLOW_EXTRA_FIELDS && attribute->type->kind == VALUE_RECORD)
        return value_misfit(inspection, trail, &(struct value){VALUE_RECORD}, attribute->type);
    return arena_printf(inspection->arena, "`%s` is missing", trail_text(inspection->arena, trail));
}

static const char *record_misfit(struct inspection *inspection, const struct trail *trail,
                                 const struct value *record, const struct type *type)
{
    size_t declared = 0;
    for (size_t i = 0; i < type->attribute_count; i++) {
        const struct attribute *attribute = &type->attributes[i];
        struct trail inner = {trail, attribute->name};
        struct value value = value_field(*record, attribute->name);
        declared += value.type != VALUE_ABSENT;
        const char *misfit = value.type == VALUE_ABSENT
                                 ? lack(inspection, &inner, attribute)
                                 : value_misfit(inspection, &inner, &value, attribute->type);
        if (misfit)
            return misfit;
    }
    if (inspection->extra == ALLOW_EXTRA_FIELDS || record->type != VALUE_RECORD)
        return NULL;
    for (size_t i = 0; declared < record->record.count && i < record->record.count; i++) {
        struct trail inner = {trail, record->record.fields[i].name};
        if (!type_attribute(type, inner.name))
            return arena_printf(inspection->arena, "`%s` is not declared",
                                trail_text(inspection->arena, &inner));
    }
    return NULL;
}

static const char *set_misfit(struct inspection inspection, const struct trail *trail,
                              const struct value *set, const struct type *element)
{
    inspection.extra = REFUSE_EXTRA_FIELDS;
    const char *misfit = NULL;
    for (size_t i = 0; i < set->set.count && !misfit; i++)
        misfit = value_misfit(&inspection, &(struct trail){trail, SPAN("*")}, &set->set.items[i],
                              element);
    return misfit;
}

static const char *value_misfit(struct inspection *inspection, const struct trail *trail,
                                const struct value *value, const struct type *type)
{
    struct arena *arena = inspection->arena;
    if (type->kind == VALUE_ABSENT)
        return NULL;
    if (type->kind == VALUE_RECORD &&
        (value->type == VALUE_RECORD || inspection->extra == ALLOW_EXTRA_FIELDS))
        return record_misfit(inspection, trail, value, type);
    if (value->type != type->kind ||
        (type->kind == VALUE_ENTITY && !type_admits(type, value->entity.type)))
        return arena_printf(arena, "`%s` should be %s, but is %s", trail_text(arena, trail),
                            type_describe(arena, type), describe(arena, value));
    if (type->kind == VALUE_SET)
        return set_misfit(*inspection, trail, value, type->element);
    if (type->kind != VALUE_ENTITY || schema_declares(inspection->schema, value))
        return NULL;
    return arena_printf(arena, "`%s` is %s, which the schema does not list",
                        trail_text(arena, trail), describe(arena, value));
}

static const char *scope_misfit(struct inspection *inspection, struct span name,
                                const struct value *value, struct type_list types)
{
    for (size_t i = 0; value->type == VALUE_ENTITY && i < types.count; i++)
        if (span_equal(types.items[i]->name, value->entity.type))
            return value_misfit(inspection, &(struct trail){NULL, name}, value, types.items[i]);
    return arena_printf(inspection->arena, "the action does not apply to the %.*s %s",
                        SPAN_ARG(name), describe(inspection->arena, value));
}

const char *request_misfit(const struct schema *schema, const struct event *request,
                           struct arena *arena)
{
    struct inspection inspection = {schema, arena};
    const struct schema_action *action = &schema->actions[request->action];
    return scope_misfit(&inspection, SPAN("principal"), &request->principal, action->principals)
               ?: scope_misfit(&inspection, SPAN("resource"), &request->resource, action->resources)
               ?: record_misfit(&inspection, &(struct trail){NULL, SPAN("context")},
                                &request->context, action->context);
}

static const char *parents_misfit(struct inspection *inspection, const struct entity *entity,
                                  const struct type *type)
{
    const struct schema *schema = inspection->schema;
    for (size_t i = 0; entity->parents.type == VALUE_SET && i < entity->parents.set.count; i++) {
        const struct value *parent = &entity->parents.set.items[i];
        if (!type_may_have_parent(type, parent->entity.type) || !schema_declares(schema, parent))
            return arena_printf(inspection->arena, "it cannot be in %s",
                                describe(inspection->arena, parent));
    }
    return NULL;
}

const char *entity_misfit(const struct schema *schema, const struct entity *entity,
                          struct arena *arena)
{
    struct inspection inspection = {schema, arena};
    const struct type *type = schema_find_entity_type(schema, entity->uid.entity.type);
    const char *misfit = !schema_declares(schema, &entity->uid)
                             ? "the schema has no such entity"
                             : record_misfit(&inspection, NULL, &entity->attributes, type)
                                   ?: parents_misfit(&inspection, entity, type);
    return misfit ? arena_printf(arena, "%s: %s", describe(arena, &entity->uid), misfit) : NULL;
}

static struct value value_at(struct value value, struct spans path)
{
    for (size_t i = 0; i < path.count; i++)
        value = value_field(value, path.items[i]);
    return value;
}

/* Else an event could pass for another principal's. */
static const char *mirror_misfit(const struct event *event, const struct schema_pin *pin,
                                 struct arena *arena)
{
    struct value logged = value_at(event->fields, pin->field);
    struct value own = value_at(pin->root == PIN_PRINCIPAL  ? event->principal
                                : pin->root == PIN_RESOURCE ? event->resource
                                                            : event->context,
                                pin->reference);
    if (!pin_is_symmetric(pin) || value_compare(&logged, &own) == 0)
        return NULL;
    return arena_printf(arena, "`%s` is %s, but the event's own `%s` is %s",
                        path_describe(arena, pin->field), describe(arena, &logged),
                        pin_describe(arena, pin), describe(arena, &own));
}

const char *event_misfit(const struct schema *schema, const struct event *event,
                         enum extra_fields extra, struct arena *arena)
{
    const struct type *type = schema->actions[event->action].events[event->kind];
    const struct schema_kind *kind = &schema->kinds[event->kind];
    const char *misfit =
        record_misfit(&(struct inspection){schema, arena, extra}, NULL, &event->fields, type);
    /* These two repeat the request's scope, unless a pin says otherwise. */
    const struct span callers[] = {
        [PIN_PRINCIPAL] = SPAN("callerPrincipal"), [PIN_RESOURCE] = SPAN("callerResource")};
    bool pinned[COUNT_OF(callers)] = {false};
    for (size_t i = 0; i < kind->pin_count && !misfit; i++) {
        const struct schema_pin *pin = &kind->pins[i];
        for (size_t j = 0; j < COUNT_OF(callers); j++)
            pinned[j] |= paths_equal(pin->field, (struct spans){&callers[j], 1});
        misfit = value_at(event->fields, pin->field).type == VALUE_ABSENT
                     ? arena_printf(arena, "`%s` is pinned, but is missing",
                                    path_describe(arena, pin->field))
                     : mirror_misfit(event, pin, arena);
    }
    for (enum pin_root root = 0; root < COUNT_OF(callers) && !misfit; root++)
        if (!pinned[root] && type_attribute(type, callers[root]))
            misfit = mirror_misfit(event, &(struct schema_pin){{&callers[root], 1}, root}, arena);
    return misfit;
}
