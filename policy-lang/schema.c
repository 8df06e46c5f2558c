#include "policy-lang/schema.h"

const struct type type_any = {VALUE_ABSENT};
const struct type type_bool = {VALUE_BOOL};
const struct type type_long = {VALUE_LONG};
const struct type type_string = {VALUE_STRING};
const struct type type_timepoint = {VALUE_LONG, {"Timepoint", sizeof "Timepoint" - 1}};
const struct type type_datetime = {VALUE_DATETIME};
const struct type type_duration = {VALUE_DURATION};
const struct type type_decimal = {VALUE_DECIMAL};
const struct type type_ip = {VALUE_IP};

int schema_find_action(const struct schema *schema, struct span name)
{
    for (size_t i = 0; i < schema->action_count; i++)
        if (span_equal(schema->actions[i].name, name))
            return (int)i;
    return -1;
}

int schema_find_kind(const struct schema *schema, struct span name)
{
    for (size_t i = 0; i < schema->kind_count; i++)
        if (span_equal(schema->kinds[i].name, name))
            return (int)i;
    return -1;
}

const struct type *schema_find_entity_type(const struct schema *schema, struct span name)
{
    for (size_t i = 0; i < schema->entity_types.count; i++)
        if (span_equal(schema->entity_types.items[i]->name, name))
            return schema->entity_types.items[i];
    return NULL;
}

const struct attribute *type_attribute(const struct type *record, struct span name)
{
    static const struct attribute undeclared = {.type = &type_any};
    for (size_t i = 0; i < record->attribute_count; i++)
        if (span_equal(record->attributes[i].name, name))
            return &record->attributes[i];
    return record->open || record->kind == VALUE_ABSENT ? &undeclared : NULL;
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

bool types_agree(const struct type *a, const struct type *b)
{
    if (a == b || a->kind == VALUE_ABSENT || b->kind == VALUE_ABSENT)
        return true;
    if (a->kind != b->kind || !span_equal(a->name, b->name))
        return false;
    if (a->kind == VALUE_SET)
        return types_agree(a->element, b->element);
    return a->kind != VALUE_RECORD || records_agree(a, b);
}

static void add_type_name(struct buffer *out, const struct type *type)
{
    struct span name = type->name.size ? type->name : span_of(value_type_name(type->kind));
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
