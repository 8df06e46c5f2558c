/* Cedar's JSON form of a schema. It is read from the same tokens as the other form, and not from a
 * tree of jansson's, so that an error in a name can say where the name is. */
#include <jansson.h>

#include "policy-lang/schemas/declarations.h"

static struct reference parse_string(struct parser *parser)
{
    struct token token = parser_take(parser, TOKEN_STRING, "a string");
    struct span quoted = token.place.text;
    struct reference string = {token.place, .id = SPAN("")};
    if (token.kind != TOKEN_STRING)
        return string;
    json_error_t error;
    json_t *json = json_loadb(quoted.data, quoted.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!json) {
        refuse(parser->compiler, token.place,
               "this string is not JSON\nwrite \\\\ for a backslash and \\n for a line end");
        return string;
    }
    struct span text = {json_string_value(json), json_string_length(json)};
    string.id = (struct span){arena_span(parser->compiler->arena, text), text.size};
    json_decref(json);
    return string;
}

static bool is_identifier(struct span name)
{
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i], lower = (char)(c | 0x20);
        if (c != '_' && !(lower >= 'a' && lower <= 'z') && !(i && c >= '0' && c <= '9'))
            return false;
    }
    return name.size > 0 && name.size <= MAX_NAME_BYTES;
}

static void check_path(struct parser *parser, struct reference path, bool may_be_qualified)
{
    struct span rest = path.id, part;
    for (bool more = true; more;) {
        more = span_cut(&rest, ':', &part);
        if (!is_identifier(part) || (more && !(may_be_qualified && span_skip(&rest, ":"))))
            refuse(parser->compiler, path.place,
                   "this is not a name\nuse up to %d letters, digits and `_`%s", MAX_NAME_BYTES,
                   may_be_qualified ? ", with `::` after a namespace" : ", with no namespace");
        check_identifier(parser, path.place, part);
    }
}

static struct reference parse_type_reference(struct parser *parser)
{
    struct reference name = parse_string(parser);
    check_path(parser, name, true);
    return (struct reference){name.place, name.id};
}

static bool parse_bool(struct parser *parser)
{
    if (parser_accept(parser, "true"))
        return true;
    if (!parser_accept(parser, "false"))
        parser_expected(parser, "true or false");
    return false;
}

/* For a loop over an object or an array. Takes the bracket or comma that comes next. */
static bool next_item(struct parser *parser, size_t index, const char *open, const char *close)
{
    if (!index)
        parser_expect(parser, open);
    if (parser_accept(parser, close))
        return false;
    if (index && !parser_accept(parser, ","))
        parser_expected(parser, arena_printf(parser->compiler->arena, "`,` or `%s`", close));
    if (index && parser_at(parser, close))
        refuse(parser->compiler, parser->previous.place, "JSON has no final comma\nremove it");
    return !parser->compiler->failed;
}

struct object {
    const char *const *keys; /* those that it may have, ending with NULL; or NULL for any */
    size_t count;
    unsigned seen; /* a bit for each of `keys` */
    struct place start;
    struct reference key;
};

static void note_key(struct parser *parser, struct object *object)
{
    cleanup_buffer struct buffer known = {0};
    struct suggestion suggestion = {object->key.id};
    for (unsigned i = 0; object->keys[i]; i++) {
        if (!span_is(object->key.id, object->keys[i]))
            continue;
        if (object->seen & 1U << i)
            refuse(parser->compiler, object->key.place, "this key is here twice\nremove one");
        object->seen |= 1U << i;
        return;
    }
    for (const char *const *key = object->keys; *key; key++) {
        suggestion_offer(&suggestion, span_of(*key));
        buffer_printf(&known, "%s%s", known.size ? ", " : "the keys here are: ", *key);
    }
    refuse(parser->compiler, object->key.place, "unknown key\n%s",
           did_you_mean(parser->compiler, &suggestion, buffer_string(&known)));
}

/* Leaves the parser at the value of the next member, if there is one. */
static bool next_member(struct parser *parser, struct object *object)
{
    if (!object->count)
        object->start = parser->token.place;
    if (!next_item(parser, object->count++, "{", "}"))
        return false;
    object->key = parse_string(parser);
    if (object->keys)
        note_key(parser, object);
    parser_expect(parser, ":");
    return !parser->compiler->failed;
}

static bool key_is(const struct object *object, const char *key)
{
    return span_is(object->key.id, key);
}

static bool has_key(const struct object *object, const char *key)
{
    unsigned i = 0;
    while (!string_equal(object->keys[i], key))
        i++;
    return object->seen & 1U << i;
}

static void require_key(struct parser *parser, const struct object *object, const char *key)
{
    if (!has_key(object, key))
        refuse(parser->compiler, object->start, "this object lacks \"%s\"\nadd it", key);
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static struct references *parse_array(struct parser *parser,
                                      struct reference (*item)(struct parser *parser))
{
    cleanup_vec reference_vec items = {0};
    while (next_item(parser, items.count, "[", "]"))
        vec_push(&items, item(parser));
    return references_new(parser->compiler->arena, &items);
}

/* Returns whether OPEN_ANNOTATION is among them. */
static bool parse_annotations(struct parser *parser)
{
    bool open = false;
    for (struct object object = {0}; next_member(parser, &object);) {
        open |= key_is(&object, OPEN_ANNOTATION);
        if (!parser_accept(parser, "null"))
            parse_string(parser);
    }
    return open;
}

static struct type_syntax *parse_type(struct parser *parser, bool *optional);

static void parse_attributes(struct parser *parser, struct type_syntax *record)
{
    cleanup_vec attribute_syntax_vec attributes = {0};
    for (struct object object = {0}; next_member(parser, &object);) {
        struct attribute_syntax attribute = {object.key.id};
        attribute.type = parse_type(parser, &attribute.optional);
        vec_push(&attributes, attribute);
    }
    record->attributes = keep_items(parser->compiler->arena, &attributes);
    record->attribute_count = attributes.count;
}

/* Settles what a type is by the value of its "type", once all its keys have been read. */
static void interpret_type(struct parser *parser, const struct object *object, struct span tag,
                           struct type_syntax *type)
{
    static const struct {
        const char *tag;
        const char *key;
        enum value_type kind;
        enum meaning meanings;
    } forms[] = {
        {"Set", "element", VALUE_SET},
        {"Record", "attributes", VALUE_RECORD},
        {"Entity", "name", .meanings = MEANS_ENTITY},
        {"Extension", "name", .meanings = MEANS_BUILT_IN},
        {"EntityOrCommon", "name", .meanings = MEANS_ANY},
    };
    const char *needed = "type";
    type->meanings = MEANS_COMMON | MEANS_BUILT_IN;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (span_is(tag, forms[i].tag)) {
            needed = forms[i].key;
            type->kind = forms[i].kind;
            type->meanings = forms[i].meanings;
        }
    }
    require_key(parser, object, needed);
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (has_key(object, forms[i].key) && !string_equal(forms[i].key, needed))
            refuse(parser->compiler, object->start, "a %.*s has no \"%s\"\nremove it",
                   SPAN_ARG(tag), forms[i].key);
    if (!string_equal(needed, "type"))
        return;
    type->name = span_is(tag, "Boolean") ? SPAN("Bool") : tag;
    if (span_is(tag, "Boolean") || span_is(tag, "Long") || span_is(tag, "String"))
        type->meanings = MEANS_BUILT_IN;
}

/* `optional` is NULL unless it is the type of an attribute. */
static struct type_syntax *parse_type(struct parser *parser, bool *optional)
{
    struct type_syntax *type = arena_new(parser->compiler->arena, struct type_syntax, 1);
    if (!parser_has_room(parser))
        return type;
    struct object object = {KEYS("type", "name", "element", "attributes", "additionalAttributes",
                                 "annotations", optional ? "required" : NULL)};
    struct reference tag = {.type = SPAN("")}, name = {0};
    parser->depth++;
    while (next_member(parser, &object)) {
        if (key_is(&object, "type"))
            tag = parse_type_reference(parser);
        else if (key_is(&object, "name"))
            name = parse_type_reference(parser);
        else if (key_is(&object, "element"))
            type->element = parse_type(parser, NULL);
        else if (key_is(&object, "attributes"))
            parse_attributes(parser, type);
        else if (key_is(&object, "additionalAttributes"))
            type->open |= parse_bool(parser);
        else if (key_is(&object, "annotations"))
            type->open |= parse_annotations(parser);
        else if (optional)
            *optional = !parse_bool(parser);
    }
    parser->depth--;
    type->name = name.type;
    type->place = name.type.size ? name.place : tag.place;
    interpret_type(parser, &object, tag.type, type);
    return type;
}

static void parse_entity(struct parser *parser, struct declaration *entity)
{
    struct object object = {KEYS("memberOfTypes", "shape", "tags", "enum", "annotations")};
    while (next_member(parser, &object)) {
        if (key_is(&object, "memberOfTypes"))
            entity->parents = parse_array(parser, parse_type_reference);
        else if (key_is(&object, "shape"))
            entity->type = parse_type(parser, NULL);
        else if (key_is(&object, "tags"))
            entity->tags = parse_type(parser, NULL);
        else if (key_is(&object, "enum"))
            entity->ids =
                enumeration_of(parser, object.key.place, parse_array(parser, parse_string));
        else
            parse_annotations(parser);
    }
    if (entity->ids.type != VALUE_ABSENT && (entity->parents || entity->type || entity->tags))
        refuse(parser->compiler, entity->place,
               "an enumerated entity type has no parents, shape or tags\nremove them, or \"enum\"");
}

static struct reference parse_action_reference(struct parser *parser)
{
    struct object object = {KEYS("id", "type")};
    struct reference action = {0};
    struct span type = {0};
    while (next_member(parser, &object)) {
        if (key_is(&object, "id"))
            action = parse_string(parser);
        else if (!parser_accept(parser, "null"))
            type = parse_type_reference(parser).type;
    }
    require_key(parser, &object, "id");
    action.type = type;
    return action;
}

static void parse_applies_to(struct parser *parser, struct declaration *action)
{
    struct object object = {KEYS("principalTypes", "resourceTypes", "context")};
    while (next_member(parser, &object)) {
        if (key_is(&object, "principalTypes"))
            action->principals = parse_array(parser, parse_type_reference);
        else if (key_is(&object, "resourceTypes"))
            action->resources = parse_array(parser, parse_type_reference);
        else
            action->type = parse_type(parser, NULL);
    }
    require_key(parser, &object, "principalTypes");
    require_key(parser, &object, "resourceTypes");
}

static void parse_action(struct parser *parser, struct declaration *action)
{
    struct object object = {KEYS("memberOf", "appliesTo", "annotations")};
    while (next_member(parser, &object)) {
        if (key_is(&object, "annotations"))
            parse_annotations(parser);
        else if (parser_accept(parser, "null"))
            continue;
        else if (key_is(&object, "memberOf"))
            action->parents = parse_array(parser, parse_action_reference);
        else
            parse_applies_to(parser, action);
    }
}

static void parse_declarations(struct parser *parser, enum declared what, struct span space,
                               declaration_vec *all)
{
    for (struct object object = {0}; next_member(parser, &object);) {
        struct declaration declaration = {what, object.key.place, space, object.key.id};
        if (what != DECLARED_ACTION)
            check_path(parser, object.key, false);
        if (what == DECLARED_COMMON)
            declaration.type = parse_type(parser, NULL);
        else if (what == DECLARED_ENTITY)
            parse_entity(parser, &declaration);
        else
            parse_action(parser, &declaration);
        declare(parser, all, &declaration);
    }
}

static void parse_namespace(struct parser *parser, struct reference name, declaration_vec *all)
{
    if (name.id.size)
        check_path(parser, name, true);
    declare(parser, all, &(struct declaration){DECLARED_NAMESPACE, name.place, name.id});
    struct object object = {KEYS("entityTypes", "actions", "commonTypes", "annotations")};
    while (next_member(parser, &object)) {
        if (key_is(&object, "entityTypes"))
            parse_declarations(parser, DECLARED_ENTITY, name.id, all);
        else if (key_is(&object, "actions"))
            parse_declarations(parser, DECLARED_ACTION, name.id, all);
        else if (key_is(&object, "commonTypes"))
            parse_declarations(parser, DECLARED_COMMON, name.id, all);
        else
            parse_annotations(parser);
    }
    require_key(parser, &object, "entityTypes");
    require_key(parser, &object, "actions");
}

void parse_json_schema(struct parser *parser, declaration_vec *declarations)
{
    for (struct object object = {0}; next_member(parser, &object);)
        parse_namespace(parser, object.key, declarations);
    if (parser->token.kind != TOKEN_END)
        parser_expected(parser, "the end of the file");
}
