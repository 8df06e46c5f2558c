#include "policy-lang/schema.h"

#include "common/order.h"

const struct type type_any = {VALUE_ABSENT};
const struct type type_bool = {VALUE_BOOL};
const struct type type_long = {VALUE_LONG};
const struct type type_string = {VALUE_STRING};
const struct type type_timepoint = {VALUE_LONG, {"Timepoint", sizeof "Timepoint" - 1}};
const struct type type_datetime = {VALUE_DATETIME};
const struct type type_duration = {VALUE_DURATION};
const struct type type_decimal = {VALUE_DECIMAL};
const struct type type_ip = {VALUE_IP};

/* The first action with the id whose type does not sort before `type`, or -1. */
static int find_action_from(const struct schema *schema, struct span id, struct span type)
{
    const struct schema_action *all = schema->actions;
    size_t count = schema->action_count, at = 0;
    if (schema->sorted)
        at = LOWER_BOUND(
            i, count, (span_compare(all[i].name, id) ?: span_compare(all[i].type->name, type)) < 0);
    while (!schema->sorted && at < count && !span_equal(all[at].name, id))
        at++;
    return at < count && span_equal(all[at].name, id) ? (int)at : -1;
}

int schema_find_action(const struct schema *schema, struct span name)
{
    return find_action_from(schema, name, SPAN(""));
}

int schema_find_action_entity(const struct schema *schema, const struct value *entity)
{
    if (entity->type != VALUE_ENTITY)
        return -1;
    int found = find_action_from(schema, entity->entity.id, entity->entity.type);
    return found >= 0 && span_equal(schema->actions[found].type->name, entity->entity.type) ? found
                                                                                            : -1;
}

int schema_find_kind(const struct schema *schema, struct span name)
{
    for (size_t i = 0; i < schema->kind_count; i++)
        if (span_equal(schema->kinds[i].name, name))
            return (int)i;
    return -1;
}

static int compare_with_type(const void *name, const void *item)
{
    return span_compare(*(const struct span *)name, (*(const struct type *const *)item)->name);
}

static const struct type *find_type(struct type_list sorted, struct span name)
{
    const struct type *const *found =
        sorted.count
            ? bsearch(&name, sorted.items, sorted.count, sizeof *sorted.items, compare_with_type)
            : NULL;
    return found ? *found : NULL;
}

const struct type *schema_find_entity_type(const struct schema *schema, struct span name)
{
    return find_type(schema->entity_types, name);
}

static int compare_with_attribute(const void *name, const void *item)
{
    return span_compare(*(const struct span *)name, ((const struct attribute *)item)->name);
}

static const struct attribute *declared_attribute(const struct type *record, struct span name)
{
    if (record->sorted && record->attribute_count)
        return bsearch(&name, record->attributes, record->attribute_count,
                       sizeof *record->attributes, compare_with_attribute);
    for (size_t i = 0; i < record->attribute_count; i++)
        if (span_equal(record->attributes[i].name, name))
            return &record->attributes[i];
    return NULL;
}

const struct attribute *type_attribute(const struct type *record, struct span name)
{
    static const struct attribute undeclared = {.type = &type_any};
    return declared_attribute(record, name)
               ?: (record->open || record->kind == VALUE_ABSENT ? &undeclared : NULL);
}

bool schema_action_is_in(const struct schema_action *action, const struct value *group)
{
    struct value self = schema_action_entity(action);
    return value_compare(&self, group) == 0 ||
           (action->groups.type == VALUE_SET && value_set_contains(&action->groups, group));
}

bool type_may_be_in(const struct type *entity, const struct type *group)
{
    return span_equal(entity->name, group->name) || find_type(entity->ancestors, group->name);
}

bool type_may_have_parent(const struct type *entity, struct span name)
{
    return find_type(entity->ancestors, name);
}

bool schema_declares(const struct schema *schema, const struct value *entity)
{
    const struct type *type = schema_find_entity_type(schema, entity->entity.type);
    struct value id = value_string(entity->entity.id);
    if (type && type->of_actions)
        return schema_find_action_entity(schema, entity) >= 0;
    return type && (type->ids.type != VALUE_SET || value_set_contains(&type->ids, &id));
}

bool type_admits(const struct type *entity, struct span name)
{
    return entity->alternatives.count ? find_type(entity->alternatives, name) != NULL
                                      : span_equal(entity->name, name);
}

const struct type *type_set_of(struct arena *arena, const struct type *element)
{
    struct type *set = arena_new(arena, struct type, 1);
    *set = (struct type){VALUE_SET, .element = element};
    return set;
}

const struct type *type_of_value(const struct schema *schema, struct arena *arena,
                                 const struct value *value)
{
    static const struct type *const scalars[VALUE_FOREIGN + 1] = {
        [VALUE_BOOL] = &type_bool,
        [VALUE_LONG] = &type_long,
        [VALUE_STRING] = &type_string,
        [VALUE_DATETIME] = &type_datetime,
        [VALUE_DURATION] = &type_duration,
        [VALUE_DECIMAL] = &type_decimal,
        [VALUE_IP] = &type_ip,
    };
    if (value->type == VALUE_ENTITY)
        return schema_find_entity_type(schema, value->entity.type) ?: &type_any;
    if (value->type != VALUE_SET)
        return scalars[value->type] ?: &type_any;
    return type_set_of(arena, value->set.count ? type_of_value(schema, arena, value->set.items)
                                               : &type_any);
}

static bool records_agree(const struct type *a, const struct type *b)
{
    if (a->open || b->open)
        return true;
    if (a->attribute_count != b->attribute_count)
        return false;
    for (size_t i = 0; i < a->attribute_count; i++) {
        const struct attribute *other = type_attribute(b, a->attributes[i].name);
        if (!other || !types_agree(a->attributes[i].type, other->type))
            return false;
    }
    return true;
}

static bool entities_agree(const struct type *a, const struct type *b)
{
    for (size_t i = 0; i < a->alternatives.count; i++)
        if (type_admits(b, a->alternatives.items[i]->name))
            return true;
    return !a->alternatives.count && type_admits(b, a->name);
}

bool types_agree(const struct type *a, const struct type *b)
{
    if (a == b || a->kind == VALUE_ABSENT || b->kind == VALUE_ABSENT)
        return true;
    if (a->kind == VALUE_ENTITY && b->kind == VALUE_ENTITY)
        return entities_agree(a, b);
    if (a->kind != b->kind || !span_equal(a->name, b->name))
        return false;
    if (a->kind == VALUE_SET)
        return types_agree(a->element, b->element);
    return a->kind != VALUE_RECORD || records_agree(a, b);
}

struct span type_name(const struct type *type)
{
    return type->name.size ? type->name : span_of(value_type_name(type->kind));
}

static void add_type_name(struct buffer *out, const struct type *type)
{
    for (size_t i = 0; i < type->alternatives.count; i++)
        buffer_printf(out, "%s%.*s", i ? " or " : "", SPAN_ARG(type->alternatives.items[i]->name));
    if (type->alternatives.count)
        return;
    struct span name = type_name(type);
    buffer_add(out, name.data, name.size);
    if (type->kind == VALUE_SET && type->element->kind != VALUE_ABSENT) {
        buffer_add_char(out, '<');
        add_type_name(out, type->element);
        buffer_add_char(out, '>');
    }
}

const char *type_describe(struct arena *arena, const struct type *type)
{
    cleanup_buffer struct buffer name = {0};
    add_type_name(&name, type);
    const char *text = buffer_string(&name);
    return arena_printf(arena, "%s %s", strchr("AEIOaeio", text[0]) ? "an" : "a", text);
}

const char *path_describe(struct arena *arena, struct spans path)
{
    cleanup_buffer struct buffer text = {0};
    for (size_t i = 0; i < path.count; i++)
        buffer_printf(&text, "%s%.*s", i ? "." : "", SPAN_ARG(path.items[i]));
    return arena_span(arena, buffer_span(&text));
}

bool paths_equal(struct spans a, struct spans b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++)
        if (!span_equal(a.items[i], b.items[i]))
            return false;
    return a.count == b.count;
}

const char *pin_describe(struct arena *arena, const struct schema_pin *pin)
{
    static const char *const roots[] = {
        [PIN_PRINCIPAL] = "principal", [PIN_RESOURCE] = "resource", [PIN_CONTEXT] = "context"};
    if (!pin->reference.count)
        return roots[pin->root];
    return arena_printf(arena, "%s.%s", roots[pin->root], path_describe(arena, pin->reference));
}
