#include "broker/authoring/cedar_value.h"

#include "broker/history/encoding.h"
#include "policy-lang/cedar/function.h"

const char *cedar_describe(const struct cedar_reader *reader, const struct value *value)
{
    return value_text(reader->arena, value);
}

static const char *quoted(const struct cedar_reader *reader, struct span text)
{
    return cedar_describe(reader, &(struct value){VALUE_STRING, .string = text});
}

static const char *hint(const struct cedar_reader *reader, const struct suggestion *suggestion)
{
    if (!suggestion->best.size)
        return "";
    return arena_printf(reader->arena, "; did you mean %s?", quoted(reader, suggestion->best));
}

static struct span keep_string(const struct cedar_reader *reader, json_t *string)
{
    return value_from_json(string, reader->arena).string;
}

static bool mismatch(const struct cedar_reader *reader, const struct json_place *place,
                     const struct type *wanted, const char *found, struct error *err)
{
    return fail_at(&reader->file, place, err, "the schema has %s here, but this is %s",
                   type_describe(reader->arena, wanted), found);
}

static const char *describe_json(const struct cedar_reader *reader, json_t *json)
{
    if (json_is_object(json) || json_is_array(json))
        return json_is_object(json) ? "an object" : "a list";
    struct value value = value_from_json(json, reader->arena);
    return json_is_null(json) ? "null" : cedar_describe(reader, &value);
}

static bool is_type_name(struct span name)
{
    static const char letters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    do {
        size_t size = strspn(name.data, letters);
        if (!size || name.data[0] <= '9')
            return false;
        name = span_after(name, size);
    } while (span_skip(&name, "::"));
    return !name.size;
}

static bool check_uid(const struct cedar_reader *reader, const struct json_place *place,
                      const struct value *uid, struct error *err)
{
    const struct schema *schema = reader->schema;
    const struct type *type = schema_find_entity_type(schema, uid->entity.type);
    struct suggestion suggestion = {type ? uid->entity.id : uid->entity.type};
    if (!type) {
        for (size_t i = 0; i < schema->entity_types.count; i++)
            suggestion_offer(&suggestion, schema->entity_types.items[i]->name);
        return fail_at(&reader->file, place, err, "the schema has no entity type %s%s",
                       quoted(reader, uid->entity.type), hint(reader, &suggestion));
    }
    if (schema_declares(schema, uid))
        return true;
    for (size_t i = 0; i < (type->of_actions ? schema->action_count : type->ids.set.count); i++)
        suggestion_offer(&suggestion, type->of_actions ? schema->actions[i].name
                                                       : type->ids.set.items[i].string);
    return fail_at(&reader->file, place, err, "the schema does not declare %s%s",
                   cedar_describe(reader, uid), hint(reader, &suggestion));
}

bool cedar_read_uid(const struct cedar_reader *reader, json_t *json, const struct json_place *place,
                    struct value *uid, struct error *err)
{
    json = json_object_get(json, "__entity") ?: json;
    json_t *type = json_object_get(json, "type"), *id = json_object_get(json, "id");
    if (!json_is_string(type) || !json_is_string(id))
        return fail_at(&reader->file, place, err,
                       "expected an entity, written like {\"type\": \"User\", \"id\": \"alice\"}");
    *uid = value_entity(keep_string(reader, type), keep_string(reader, id));
    if (!is_type_name(uid->entity.type))
        return fail_at(&reader->file, place, err,
                       "%s is not a type's name, which is written like App::User",
                       quoted(reader, uid->entity.type));
    return reader->unchecked || check_uid(reader, place, uid, err);
}

static bool construct(const struct cedar_reader *reader, const struct function *function,
                      struct span text, const struct json_place *place, struct value *value,
                      struct error *err)
{
    *value = function->constructor(text);
    return value->type != VALUE_ABSENT ||
           fail_at(&reader->file, place, err,
                   "%s is malformed or out of range; %s is written like \"%s\"",
                   quoted(reader, text), type_describe(reader->arena, function->result),
                   function->example);
}

/* `call` is {"fn", "arg"} or {"fn", "args"}. */
static bool read_call(const struct cedar_reader *reader, json_t *call,
                      const struct json_place *place, struct value *value, struct error *err)
{
    json_t *name = json_object_get(call, "fn"), *only = json_object_get(call, "arg");
    json_t *list = json_object_get(call, "args");
    const struct function *function =
        json_is_string(name) ? function_find(keep_string(reader, name)) : NULL;
    if (!function || !function_is_extension(function) ||
        function_arity(function) != (only ? 1 : json_array_size(list)))
        return fail_at(&reader->file, place, err,
                       "expected a call to decimal, ip, datetime or duration, written like "
                       "{\"fn\": \"ip\", \"arg\": \"10.0.0.1\"}");
    struct cedar_reader checking = *reader;
    checking.unchecked = false;
    struct value arguments[2] = {{0}};
    const struct json_place inner = {place, only ? "arg" : "args"};
    for (size_t i = 0; i < function_arity(function); i++)
        if (!cedar_read_value(&checking, only ?: json_array_get(list, i),
                              only ? &inner : &(struct json_place){&inner, NULL, i},
                              function->parameters[i], &arguments[i], err))
            return false;
    if (function->constructor)
        return construct(reader, function, arguments[0].string, place, value, err);
    *value = function->apply(arguments, function->constant);
    return value->type != VALUE_ABSENT || fail_at(&reader->file, place, err, "this overflows");
}

static bool read_extension(const struct cedar_reader *reader, json_t *json,
                           const struct json_place *place, const struct type *type,
                           struct value *value, struct error *err)
{
    json_t *escaped = json_object_get(json, "__extn");
    if (escaped)
        return read_call(reader, escaped, &(struct json_place){place, "__extn"}, value, err);
    if (json_is_object(json))
        return read_call(reader, json, place, value, err);
    if (!json_is_string(json))
        return mismatch(reader, place, type,
                        arena_printf(reader->arena, "%s; write it as a string, like \"%s\"",
                                     describe_json(reader, json),
                                     function_constructing(type->kind)->example),
                        err);
    return construct(reader, function_constructing(type->kind), keep_string(reader, json), place,
                     value, err);
}

static bool read_set(const struct cedar_reader *reader, json_t *json,
                     const struct json_place *place, const struct type *element, struct value *set,
                     struct error *err)
{
    struct value *items = arena_new(reader->arena, struct value, json_array_size(json));
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!cedar_read_value(reader, json_array_get(json, i), &(struct json_place){place, NULL, i},
                              element, &items[i], err))
            return false;
    *set = value_set(items, json_array_size(json));
    return true;
}

bool cedar_read_map(const struct cedar_reader *reader, json_t *json, const struct json_place *place,
                    const struct type *type, struct value *record, struct error *err)
{
    struct field *fields = arena_new(reader->arena, struct field, json_object_size(json));
    struct field *field = fields;
    const char *name;
    json_t *member;
    json_object_foreach (json, name, member) {
        field->name = span_of(arena_string(reader->arena, name));
        if (!cedar_read_value(reader, member, &(struct json_place){place, name}, type,
                              &field++->value, err))
            return false;
    }
    *record = value_record(fields, field - fields);
    return true;
}

static bool refuse_attribute(const struct cedar_reader *reader, const struct json_place *place,
                             const struct type *type, struct error *err)
{
    struct suggestion suggestion = {span_of(place->key)};
    for (size_t i = 0; i < type->attribute_count; i++)
        suggestion_offer(&suggestion, type->attributes[i].name);
    return fail_at(&reader->file, place, err, "the schema has no attribute %s here%s",
                   quoted(reader, suggestion.word), hint(reader, &suggestion));
}

static struct value empty_value(const struct cedar_reader *reader, const struct type *type)
{
    if (type->kind == VALUE_STRING)
        return value_string(SPAN(""));
    if (type->kind == VALUE_DATETIME)
        return (struct value){VALUE_DATETIME, .number = reader->now};
    if (type->kind != VALUE_RECORD)
        return (struct value){type->kind, .set = {NULL, 0}};
    struct field *fields = arena_new(reader->arena, struct field, type->attribute_count);
    for (size_t i = 0; i < type->attribute_count; i++)
        fields[i] =
            (struct field){type->attributes[i].name, empty_value(reader, type->attributes[i].type)};
    return value_record(fields, type->attribute_count);
}

bool cedar_read_attributes(const struct cedar_reader *reader, json_t *json,
                           const struct json_place *place, const struct type *type,
                           struct value *record, struct error *err)
{
    cleanup_vec VEC(struct field) fields = {0};
    const char *name;
    json_t *member;
    json_object_foreach (json, name, member) {
        const struct json_place inner = {place, name};
        const struct attribute *attribute = type_attribute(type, span_of(name));
        struct field field = {span_of(arena_string(reader->arena, name))};
        if (!attribute)
            return refuse_attribute(reader, &inner, type, err);
        /* An open record's members are read as those of a live call are. */
        if (attribute->type == &type_any || (attribute->may_be_unknown && json_is_null(member)))
            field.value = value_from_json(member, reader->arena);
        else if (!cedar_read_value(reader, member, &inner, attribute->type, &field.value, err))
            return false;
        if (field.value.type != VALUE_ABSENT)
            vec_push(&fields, field);
    }
    for (size_t i = 0; i < type->attribute_count; i++) {
        const struct attribute *attribute = &type->attributes[i];
        if (attribute->optional ||
            json_object_getn(json, attribute->name.data, attribute->name.size))
            continue;
        if (!reader->fills_in)
            return fail_at(&reader->file, place, err, "this lacks the attribute %s, which is %s",
                           quoted(reader, attribute->name),
                           type_describe(reader->arena, attribute->type));
        vec_push(&fields, (struct field){attribute->name, empty_value(reader, attribute->type)});
    }
    *record = fields.count ? record_from_fields(fields.items, fields.count, reader->arena)
                           : value_record(NULL, 0);
    return true;
}

/* With nothing to go by but its own form. */
static bool read_plain(const struct cedar_reader *reader, json_t *json,
                       const struct json_place *place, struct value *value, struct error *err)
{
    if (json_is_null(json))
        return fail_at(&reader->file, place, err, "Cedar has no null; leave this out");
    if (json_is_real(json))
        return fail_at(&reader->file, place, err,
                       "a Long is written with no fraction or exponent, and a decimal as a string");
    if (json_is_array(json))
        return read_set(reader, json, place, &type_any, value, err);
    if (json_object_size(json) == 1 && json_object_get(json, "__entity"))
        return cedar_read_uid(reader, json, place, value, err);
    if (json_object_size(json) == 1 && json_object_get(json, "__extn"))
        return read_call(reader, json_object_get(json, "__extn"),
                         &(struct json_place){place, "__extn"}, value, err);
    if (json_is_object(json))
        return cedar_read_map(reader, json, place, &type_any, value, err);
    *value = value_from_json(json, reader->arena);
    return true;
}

static bool read_as(const struct cedar_reader *reader, json_t *json, const struct json_place *place,
                    const struct type *type, struct value *value, struct error *err)
{
    if (type->kind == VALUE_SET && json_is_array(json))
        return read_set(reader, json, place, type->element, value, err);
    if (type->kind == VALUE_RECORD && json_is_object(json))
        return cedar_read_attributes(reader, json, place, type, value, err);
    if (type->kind == VALUE_SET || type->kind == VALUE_RECORD)
        return mismatch(reader, place, type, describe_json(reader, json), err);
    if (type->kind == VALUE_ENTITY)
        return cedar_read_uid(reader, json, place, value, err);
    if (function_constructing(type->kind))
        return read_extension(reader, json, place, type, value, err);
    return read_plain(reader, json, place, value, err);
}

bool cedar_read_value(const struct cedar_reader *reader, json_t *json,
                      const struct json_place *place, const struct type *type, struct value *value,
                      struct error *err)
{
    if (!read_as(reader, json, place, type, value, err))
        return false;
    bool fits = value->type == type->kind &&
                (type->kind != VALUE_ENTITY || type_admits(type, value->entity.type));
    return fits || reader->unchecked || type->kind == VALUE_ABSENT ||
           mismatch(reader, place, type, cedar_describe(reader, value), err);
}
