/* Cedar's schema syntax. */
#include "policy-lang/schemas/declarations.h"

/* Returns whether OPEN_ANNOTATION is among them. No other has a meaning. */
static bool parse_annotations(struct parser *parser)
{
    struct span seen[MAX_ANNOTATIONS];
    bool open = false;
    for (size_t count = 0; parser_accept(parser, "@"); count++) {
        struct place name = parser_take(parser, TOKEN_NAME, "an annotation's name").place;
        if (count == MAX_ANNOTATIONS) {
            refuse(parser->compiler, name, "this has more than %d annotations", MAX_ANNOTATIONS);
            break;
        }
        for (size_t i = 0; i < count; i++)
            if (span_equal(seen[i], name.text))
                refuse(parser->compiler, name, "this annotation is here twice\nremove one");
        seen[count] = name.text;
        open |= span_is(name.text, OPEN_ANNOTATION);
        if (parser_accept(parser, "(")) {
            token_string(parser->compiler, parser_take(parser, TOKEN_STRING, "a string"));
            parser_expect(parser, ")");
        }
    }
    return open;
}

static struct reference parse_identifier(struct parser *parser)
{
    struct place place = parser_take(parser, TOKEN_NAME, "a name").place;
    check_identifier(parser, place, place.text);
    return (struct reference){place, .id = place.text};
}

static struct reference parse_string(struct parser *parser)
{
    struct token token = parser_take(parser, TOKEN_STRING, "an id in quotes");
    return (struct reference){token.place, .id = token_string(parser->compiler, token)};
}

static struct reference parse_name(struct parser *parser)
{
    return parser->token.kind == TOKEN_STRING ? parse_string(parser) : parse_identifier(parser);
}

static struct reference parse_type_reference(struct parser *parser)
{
    struct place start = parser->token.place;
    struct span type = parse_type_name(parser);
    return (struct reference){parser_since(parser, start), type};
}

static struct reference parse_action_reference(struct parser *parser)
{
    if (!span_is(parser_peek(parser).place.text, "::"))
        return parse_name(parser);
    struct reference action = parse_type_reference(parser);
    parser_expect(parser, "::");
    action.id = parse_string(parser).id;
    action.place = parser_since(parser, action.place);
    return action;
}

typedef struct reference reference_parser(struct parser *parser);

static struct references *parse_several(struct parser *parser, reference_parser *item)
{
    cleanup_vec reference_vec items = {0};
    do
        vec_push(&items, item(parser));
    while (parser_accept(parser, ","));
    return references_new(parser->compiler->arena, &items);
}

static struct references *parse_one_or_list(struct parser *parser, reference_parser *item)
{
    cleanup_vec reference_vec items = {0};
    if (!parser_accept(parser, "[")) {
        vec_push(&items, item(parser));
    } else if (!parser_accept(parser, "]")) {
        struct references *list = parse_several(parser, item);
        parser_expect(parser, "]");
        return list;
    }
    return references_new(parser->compiler->arena, &items);
}

static struct type_syntax *parse_type(struct parser *parser);

static struct attribute_syntax parse_declared_attribute(struct parser *parser)
{
    bool open = parse_annotations(parser);
    struct attribute_syntax attribute = {parse_name(parser).id};
    attribute.optional = parser_accept(parser, "?");
    parser_expect(parser, ":");
    attribute.type = parse_type(parser);
    attribute.type->open = open;
    if (open && attribute.type->kind != VALUE_RECORD)
        refuse(parser->compiler, attribute.type->place,
               "@" OPEN_ANNOTATION " needs a record in braces\nwrite `{}`");
    return attribute;
}

static void parse_attributes(struct parser *parser, struct type_syntax *record)
{
    cleanup_vec attribute_syntax_vec attributes = {0};
    for (bool more = !parser_accept(parser, "}"); more; more = more_in_braces(parser))
        vec_push(&attributes, parse_declared_attribute(parser));
    record->attributes = keep_items(parser->compiler->arena, &attributes);
    record->attribute_count = attributes.count;
}

static struct type_syntax *parse_type(struct parser *parser)
{
    struct type_syntax *type = arena_new(parser->compiler->arena, struct type_syntax, 1);
    type->place = parser->token.place;
    if (!parser_has_room(parser))
        return type;
    parser->depth++;
    if (parser_accept(parser, "{")) {
        type->kind = VALUE_RECORD;
        parse_attributes(parser, type);
    } else {
        type->name = parse_type_name(parser);
        type->meanings = MEANS_ANY;
        if (span_is(type->name, "Set") && parser_accept(parser, "<")) {
            type->kind = VALUE_SET;
            type->element = parse_type(parser);
            parser_expect(parser, ">");
        }
    }
    parser->depth--;
    type->place = parser_since(parser, type->place);
    return type;
}

static void parse_entity_body(struct parser *parser, struct declaration *entity)
{
    if (parser_accept(parser, "enum")) {
        if (!parser_at(parser, "["))
            parser_expected(parser, "ids in brackets, such as `[\"a\", \"b\"]`");
        struct place start = parser->token.place;
        entity->ids = enumeration_of(parser, start, parse_one_or_list(parser, parse_string));
        return;
    }
    if (parser_accept(parser, "in"))
        entity->parents = parse_one_or_list(parser, parse_type_reference);
    if (parser_accept(parser, "=") && !parser_at(parser, "{"))
        parser_expected(parser, "the entity's attributes in braces");
    if (parser_at(parser, "{"))
        entity->type = parse_type(parser);
    if (parser_accept(parser, "tags"))
        entity->tags = parse_type(parser);
}

static void parse_applies_to_item(struct parser *parser, struct declaration *action)
{
    struct place key = parser->token.place;
    struct references **types = parser_at(parser, "principal")  ? &action->principals
                                : parser_at(parser, "resource") ? &action->resources
                                                                : NULL;
    if (!types && !parser_at(parser, "context"))
        parser_expected(parser, "`principal`, `resource` or `context`");
    if (types ? *types != NULL : action->type != NULL)
        refuse(parser->compiler, key, "the action has this twice\nmerge the two");
    parser_advance(parser);
    parser_expect(parser, ":");
    if (!types)
        action->type = parse_type(parser);
    else if (!(*types = parse_one_or_list(parser, parse_type_reference))->count)
        refuse(parser->compiler, parser_since(parser, key),
               "this lists no type\nfor an action that applies to nothing, leave out `appliesTo`");
}

static void parse_action_body(struct parser *parser, struct declaration *action)
{
    if (parser_accept(parser, "in")) {
        action->parents = parse_one_or_list(parser, parse_action_reference);
        if (!action->parents->count)
            refuse(parser->compiler, parser->previous.place, "this lists no group\nleave out `in`");
    }
    struct place start = parser->token.place;
    if (parser_accept(parser, "appliesTo")) {
        parser_expect(parser, "{");
        do
            parse_applies_to_item(parser, action);
        while (more_in_braces(parser));
        if (!action->principals || !action->resources)
            refuse(parser->compiler, start, "`appliesTo` lacks a %s\nadd `%s: [TYPE]`",
                   action->principals ? "resource" : "principal",
                   action->principals ? "resource" : "principal");
    }
    if (parser_accept(parser, "attributes")) {
        parser_expect(parser, "{");
        if (!parser_accept(parser, "}"))
            parser_expected(parser, "`}`, since an action cannot have attributes");
    }
}

static void refuse_declaration(struct parser *parser, bool in_namespace)
{
    if (parser_at(parser, "permit") || parser_at(parser, "forbid") || parser_at(parser, "def"))
        refuse(parser->compiler, parser->token.place,
               "this is a policy, where a schema was expected\ncheck the order of the files");
    if (parser_at(parser, "event") || parser_at(parser, "decision") ||
        parser_at(parser, "max_window"))
        refuse(parser->compiler, parser->token.place,
               "this is an event schema, where a Cedar schema was expected\nname it with "
               "--event-schema");
    parser_expected(parser, in_namespace ? "`entity`, `action`, `type` or `}`"
                                         : "`entity`, `action`, `type` or `namespace`");
}

static void parse_declaration(struct parser *parser, struct span space, declaration_vec *all)
{
    struct declaration declaration = {.space = space};
    struct references *names;
    if (parser_accept(parser, "entity")) {
        declaration.what = DECLARED_ENTITY;
        names = parse_several(parser, parse_identifier);
        parse_entity_body(parser, &declaration);
    } else if (parser_accept(parser, "action")) {
        declaration.what = DECLARED_ACTION;
        names = parse_several(parser, parse_name);
        parse_action_body(parser, &declaration);
    } else if (parser_accept(parser, "type")) {
        declaration.what = DECLARED_COMMON;
        struct reference name = parse_identifier(parser);
        names = references_new(parser->compiler->arena, &(reference_vec){&name, 1});
        parser_expect(parser, "=");
        declaration.type = parse_type(parser);
    } else {
        refuse_declaration(parser, space.size > 0);
        return;
    }
    parser_expect(parser, ";");
    for (size_t i = 0; i < names->count; i++) {
        declaration.place = names->items[i].place;
        declaration.name = names->items[i].id;
        declare(parser, all, &declaration);
    }
}

static void parse_namespace(struct parser *parser, declaration_vec *all)
{
    struct reference name = parse_type_reference(parser);
    declare(parser, all, &(struct declaration){DECLARED_NAMESPACE, name.place, name.type});
    parser_expect(parser, "{");
    while (!parser->compiler->failed && !parser_accept(parser, "}")) {
        parse_annotations(parser);
        parse_declaration(parser, name.type, all);
    }
}

void parse_cedar_schema(struct parser *parser, declaration_vec *declarations)
{
    while (parser->token.kind != TOKEN_END) {
        parse_annotations(parser);
        if (parser_accept(parser, "namespace"))
            parse_namespace(parser, declarations);
        else
            parse_declaration(parser, SPAN(""), declarations);
    }
}
