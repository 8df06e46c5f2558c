#include "broker/authoring/cedar_input.h"

#include "broker/authoring/cedar_value.h"
#include "policy-lang/engine.h"

static bool may_have_parent(const struct cedar_reader *reader, const struct type *type,
                            const struct value *uid, const struct value *parent)
{
    const struct schema *schema = reader->schema;
    if (type->of_actions)
        return schema_action_is_in(&schema->actions[schema_find_action_entity(schema, uid)],
                                   parent);
    return type_may_have_parent(type, parent->entity.type);
}

static bool read_parents(const struct cedar_reader *reader, json_t *json,
                         const struct json_place *place, const struct type *type,
                         struct entity *entity, struct error *err)
{
    struct value *parents = arena_new(reader->arena, struct value, json_array_size(json));
    for (size_t i = 0; i < json_array_size(json); i++) {
        const struct json_place item = {place, NULL, i};
        if (!cedar_read_uid(reader, json_array_get(json, i), &item, &parents[i], err))
            return false;
        if (!may_have_parent(reader, type, &entity->uid, &parents[i]))
            return fail_at(&reader->file, &item, err, "the schema does not let %s be in %s",
                           cedar_describe(reader, &entity->uid),
                           cedar_describe(reader, &parents[i]));
    }
    entity->parents = value_set(parents, json_array_size(json));
    return true;
}

static bool read_entity(const struct cedar_reader *reader, json_t *json,
                        const struct json_place *place, struct entity *entity, struct error *err)
{
    json_t *uid = json_object_get(json, "uid"), *attributes = json_object_get(json, "attrs");
    json_t *parents = json_object_get(json, "parents"), *tags = json_object_get(json, "tags");
    if (!uid || !json_is_object(attributes) || !json_is_array(parents) ||
        (tags && !json_is_object(tags)))
        return fail_at(
            &reader->file, place, err,
            "an entity is written {\"uid\": {...}, \"attrs\": {...}, \"parents\": [...]}, "
            "with \"tags\": {...} if it has any");
    if (!cedar_read_uid(reader, uid, &(struct json_place){place, "uid"}, &entity->uid, err))
        return false;
    const struct type *type = schema_find_entity_type(reader->schema, entity->uid.entity.type);
    const struct json_place at_tags = {place, "tags"};
    if (json_object_size(tags) && !type->tags)
        return fail_at(&reader->file, &at_tags, err, "the schema gives %.*s no tags",
                       SPAN_ARG(type->name));
    return cedar_read_attributes(reader, attributes, &(struct json_place){place, "attrs"}, type,
                                 &entity->attributes, err) &&
           cedar_read_map(reader, tags, &at_tags, type->tags, &entity->tags, err) &&
           read_parents(reader, parents, &(struct json_place){place, "parents"}, type, entity, err);
}

/* Actions need not be listed, but one that is must be in all the groups that the schema gives it.
 */
static bool check_groups(const struct cedar_reader *reader, const struct entities *store,
                         const struct schema_action *action, struct ancestry *ancestry,
                         struct error *err)
{
    struct value uid = schema_action_entity(action);
    if (action->groups.type != VALUE_SET || !entities_find(store, &uid))
        return true;
    for (size_t i = 0; i < action->groups.set.count; i++)
        if (!entities_descends(store, ancestry, &uid, &action->groups.set.items[i]))
            return fail(
                err, "the schema has %s in %s; give it that parent, or leave the action out",
                cedar_describe(reader, &uid), cedar_describe(reader, &action->groups.set.items[i]));
    return true;
}

static const struct entities *make_store(const struct cedar_reader *reader, struct entity *items,
                                         size_t count, struct error *err)
{
    const struct entities *store = entities_new(reader->arena, items, count, err);
    cleanup_arena struct arena scratch = {0};
    struct ancestry ancestry = {&scratch};
    for (size_t i = 0; store && i < reader->schema->action_count; i++)
        if (!check_groups(reader, store, &reader->schema->actions[i], &ancestry, err))
            store = NULL;
    if (!store)
        error_prepend(err, "%s", reader->file.name);
    return store;
}

const struct entities *cedar_read_entities(const struct schema *schema,
                                           const struct policy_source *source, struct arena *arena,
                                           struct error *err)
{
    const struct cedar_reader reader = {{source->name, source->text}, schema, arena};
    cleanup_json json_t *json = json_parse_data(source->name, source->text, err);
    if (!json)
        return NULL;
    if (!json_is_array(json)) {
        error_set(err, "entities are a list: [{\"uid\": ..., \"attrs\": ..., \"parents\": ...}]");
        json_blame(&reader.file, NULL, err);
        return NULL;
    }
    size_t count = json_array_size(json);
    struct entity *items = arena_new(arena, struct entity, count);
    for (size_t i = 0; i < count; i++)
        if (!read_entity(&reader, json_array_get(json, i), &(struct json_place){NULL, NULL, i},
                         &items[i], err))
            return NULL;
    return make_store(&reader, items, count, err);
}

static bool read_member(const struct cedar_reader *reader, json_t *request, const char *key,
                        struct value *uid, struct error *err)
{
    json_t *json = json_object_get(request, key);
    if (json)
        return cedar_read_uid(reader, json, &(struct json_place){NULL, key}, uid, err);
    return fail_at(&reader->file, NULL, err, "the request has no \"%s\"; %s", key,
                   json_object_get(request, "requests")
                       ? "give one item of \"requests\" by itself"
                       : "it is an object with a principal, an action, a resource and a context");
}

/* The principal or the resource, which is of one of `types`. */
static bool read_party(const struct cedar_reader *reader, json_t *request, const char *key,
                       struct type_list types, struct value *uid, struct error *err)
{
    if (reader->fills_in && !json_object_get(request, key)) {
        *uid = value_entity(types.items[0]->name, SPAN("default"));
        return true;
    }
    if (!read_member(reader, request, key, uid, err))
        return false;
    cleanup_buffer struct buffer names = {0};
    for (size_t i = 0; i < types.count; i++) {
        if (span_equal(types.items[i]->name, uid->entity.type))
            return true;
        buffer_printf(&names, "%s%.*s", i ? ", " : "", SPAN_ARG(types.items[i]->name));
    }
    const struct json_place place = {NULL, key};
    return reader->unchecked ||
           fail_at(&reader->file, &place, err,
                   "the action does not apply to %s; the types of its %s are: %s",
                   cedar_describe(reader, uid), key, names.size ? names.data : "none");
}

static bool read_context(const struct cedar_reader *reader, json_t *request,
                         const struct type *type, struct value *context, struct error *err)
{
    json_t *json = json_object_get(request, "context");
    if (json)
        return cedar_read_value(reader, json, &(struct json_place){NULL, "context"}, type, context,
                                err);
    return cedar_read_attributes(reader, NULL, NULL, type, context, err) ||
           fail_within(err, "the request has no context");
}

static struct value field_of_event(const struct event *request, struct span name)
{
    if (span_is(name, "callerPrincipal"))
        return request->principal;
    if (span_is(name, "callerResource"))
        return request->resource;
    if (span_is(name, "requestId"))
        return value_string(SPAN("1"));
    if (span_is(name, "sessionId"))
        return value_string(request->resource.entity.id);
    return value_field(request->context, name);
}

/* Gives it what the patterns of a temporal condition look at. */
static void make_event(const struct schema *schema, struct event *request, struct arena *arena)
{
    while (request->kind + 1 < schema->kind_count && !schema->kinds[request->kind].decides)
        request->kind++;
    const struct type *record = schema->actions[request->action].events[request->kind];
    struct field *fields = arena_new(arena, struct field, record->attribute_count);
    size_t count = 0;
    for (size_t i = 0; i < record->attribute_count; i++) {
        struct span name = record->attributes[i].name;
        fields[count] = (struct field){name, field_of_event(request, name)};
        count += fields[count].value.type != VALUE_ABSENT;
    }
    request->fields = value_record(fields, count);
}

bool cedar_read_request(const struct schema *schema, const struct policy_source *source,
                        int64_t now, struct event *request, struct arena *arena, struct error *err)
{
    struct cedar_reader reader = {{source->name, source->text},
                                  schema,
                                  arena,
                                  .fills_in = schema == &builtin_schema,
                                  .now = now / 1000};
    cleanup_json json_t *json = json_parse_data(source->name, source->text, err);
    struct value uid;
    if (!json || !read_member(&reader, json, "action", &uid, err))
        return false;
    int index = schema_find_action_entity(schema, &uid);
    const struct json_place at_action = {NULL, "action"}, at_switch = {NULL, "validateRequest"};
    if (index < 0)
        return fail_at(&reader.file, &at_action, err, "%s is not an action",
                       cedar_describe(&reader, &uid));
    json_t *validates = json_object_get(json, at_switch.key);
    if (validates && !json_is_boolean(validates))
        return fail_at(&reader.file, &at_switch, err, "validateRequest is true or false");
    reader.unchecked = json_is_false(validates);

    const struct schema_action *action = &schema->actions[index];
    *request = (struct event){.position = 1, .request = 1, .action = index};
    if (!read_party(&reader, json, "principal", action->principals, &request->principal, err) ||
        !read_party(&reader, json, "resource", action->resources, &request->resource, err) ||
        !read_context(&reader, json, action->context, &request->context, err))
        return false;
    make_event(schema, request, arena);
    return true;
}
