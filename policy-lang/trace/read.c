#include "policy-lang/trace/read.h"

#include "policy-lang/cedar/extension.h"
#include "policy-lang/cedar/function.h"
#include "policy-lang/syntax/parser.h"

struct line_reader {
    struct parser parser;
    VEC(struct field) members; /* of the records and sets that are being read, innermost last */
};

static struct value read_value(struct line_reader *reader);

static void expected(struct parser *parser, const char *what)
{
    if (parser->token.kind == TOKEN_END)
        refuse(parser->compiler, parser->previous.place,
               "expected %s after this, but the line ends\neach event goes on one line", what);
    refuse(parser->compiler, parser->token.place, "expected %s, but found `%s`", what,
           place_excerpt(parser->compiler->arena, parser->token.place));
    parser_advance(parser);
}

static inline void expect(struct parser *parser, const char *text)
{
    if (!parser_accept(parser, text))
        expected(parser, arena_printf(parser->compiler->arena, "`%s`", text));
}

static struct span read_string(struct parser *parser, const char *what)
{
    if (parser->token.kind != TOKEN_STRING)
        expected(parser, what);
    struct compiler *compiler = parser->compiler;
    return (compiler->standard ? token_loose_string : token_string)(compiler,
                                                                    parser_advance(parser));
}

/* Before each item of a list. */
static inline bool list_continues(struct parser *parser, bool first, const char *close)
{
    if (!first && !parser_accept(parser, ",") && !parser_at(parser, close))
        expected(parser, arena_printf(parser->compiler->arena, "`,` or `%s`", close));
    return !parser_accept(parser, close) && !parser->compiler->failed;
}

static bool touches_previous(const struct parser *parser)
{
    struct span previous = parser->previous.place.text;
    return parser->token.place.text.data == previous.data + previous.size;
}

/* A name, or several that dots and hyphens join. */
static struct span read_word(struct parser *parser)
{
    struct place start = parser_advance(parser).place;
    while (touches_previous(parser) &&
           (parser->token.kind == TOKEN_NAME || parser->token.kind == TOKEN_INTEGER ||
            parser_at(parser, ".") || parser_at(parser, "-")))
        parser_advance(parser);
    return parser_since(parser, start).text;
}

static struct value read_number(struct parser *parser)
{
    struct place start = parser->token.place;
    struct span text = read_word(parser), digits = text;
    bool negative = span_skip(&digits, "-");
    int64_t number;
    if (span_to_number(digits, 10, &number))
        return value_long(negative ? -number : number);
    if (span_is(text, "-9223372036854775808"))
        return value_long(INT64_MIN);
    if (!digits.size || strspn(digits.data, "0123456789.eE-") < digits.size)
        refuse(parser->compiler, parser_since(parser, start),
               "this is not a number\nif it is text, put it in quotes");
    struct value decimal = parser->compiler->standard ? decimal_parse(text) : (struct value){0};
    return decimal.type == VALUE_ABSENT ? value_foreign(text) : decimal;
}

static struct value construct(struct parser *parser, struct place start, struct span name,
                              struct span argument)
{
    const struct function *function = function_find(name);
    if (!function || !function->constructor) {
        refuse(parser->compiler, place_within(start, name),
               "unknown kind of value\nthere are datetime, duration, decimal and ip");
        return (struct value){0};
    }
    struct value value = function->constructor(argument);
    return value.type == VALUE_ABSENT ? value_foreign(parser_since(parser, start).text) : value;
}

static struct value read_entity(struct parser *parser, const char *what)
{
    if (parser->token.kind != TOKEN_NAME) {
        expected(parser, what);
        return (struct value){0};
    }
    struct place start = parser_advance(parser).place;
    struct span type = start.text;
    bool spaced = false;
    for (expect(parser, "::"); parser->token.kind == TOKEN_NAME; expect(parser, "::")) {
        struct span part = parser_advance(parser).place.text;
        spaced |= part.data != type.data + type.size + 2;
        type.size = part.data + part.size - type.data;
    }
    if (spaced)
        refuse(parser->compiler, place_within(start, type), "a type's name cannot have spaces");
    return value_entity(type, read_string(parser, "an id in quotes"));
}

static struct value read_named(struct parser *parser)
{
    struct place start = parser->token.place;
    const char *next = start.text.data + start.text.size;
    if (starts_with(next + strspn(next, " \t"), "::"))
        return read_entity(parser, "an entity");
    struct span word = read_word(parser);
    if (parser_accept(parser, "(")) {
        struct span argument = read_string(parser, "a string");
        expect(parser, ")");
        return construct(parser, start, word, argument);
    }
    if (span_is(word, "true") || span_is(word, "false"))
        return value_bool(word.size == strlen("true"));
    return span_is(word, "null") ? (struct value){0} : value_string(word);
}

static struct span read_key(struct parser *parser)
{
    if (parser->token.kind == TOKEN_NAME || parser->token.kind == TOKEN_INTEGER)
        return read_word(parser);
    return read_string(parser, "the name of a field");
}

/* Takes the members from `first` on. */
static struct value finish_record(struct line_reader *reader, size_t first, struct place start)
{
    struct compiler *compiler = reader->parser.compiler;
    size_t count = reader->members.count - first, kept = 0;
    struct field *fields = arena_new(compiler->arena, struct field, count);
    for (size_t i = 0; i < count; i++)
        fields[i] = reader->members.items[first + i];
    reader->members.count = first;
    struct value record = value_record(fields, count);
    for (size_t i = 1; i < count; i++)
        if (span_equal(fields[i - 1].name, fields[i].name))
            refuse(compiler, place_within(parser_since(&reader->parser, start), fields[i].name),
                   "this field is given twice");
    for (size_t i = 0; i < count; i++)
        if (fields[i].value.type != VALUE_ABSENT)
            fields[kept++] = fields[i];
    record.record.count = kept;
    return record;
}

/* After its opening bracket. */
static struct value read_record(struct line_reader *reader, const char *close)
{
    struct parser *parser = &reader->parser;
    struct place start = parser->previous.place;
    size_t first = reader->members.count;
    while (list_continues(parser, reader->members.count == first, close)) {
        struct field field = {read_key(parser)};
        expect(parser, ":");
        field.value = read_value(reader);
        vec_push(&reader->members, field);
    }
    return finish_record(reader, first, start);
}

/* Cedar's JSON spells an extension value {"__extn": {"fn": "ip", "arg": "10.0.0.1"}}. */
static struct value read_braces(struct line_reader *reader)
{
    struct place start = reader->parser.previous.place;
    struct value record = read_record(reader, "}");
    struct value escape = value_field(record, SPAN("__extn"));
    struct value name = value_field(escape, SPAN("fn")), text = value_field(escape, SPAN("arg"));
    if (!reader->parser.compiler->standard || record.record.count != 1 ||
        name.type != VALUE_STRING || text.type != VALUE_STRING)
        return record;
    return construct(&reader->parser, start, name.string, text.string);
}

static struct value read_set(struct line_reader *reader)
{
    size_t first = reader->members.count;
    while (list_continues(&reader->parser, reader->members.count == first, "]")) {
        struct field item = {.value = read_value(reader)};
        vec_push(&reader->members, item);
    }
    size_t count = reader->members.count - first;
    struct value *items = arena_new(reader->parser.compiler->arena, struct value, count);
    for (size_t i = 0; i < count; i++)
        items[i] = reader->members.items[first + i].value;
    reader->members.count = first;
    return value_set(items, count);
}

static struct value read_value(struct line_reader *reader)
{
    struct parser *parser = &reader->parser;
    if (parser->token.kind == TOKEN_STRING)
        return value_string(read_string(parser, "a string"));
    if (parser->token.kind == TOKEN_NAME)
        return read_named(parser);
    if (parser->token.kind == TOKEN_INTEGER || parser_at(parser, "-"))
        return read_number(parser);
    if (!parser_has_room(parser))
        return (struct value){0};
    bool set = parser_accept(parser, "[");
    if (parser->compiler->failed || (!set && !parser_accept(parser, "{"))) {
        expected(parser, "a value");
        return (struct value){0};
    }
    parser->depth++;
    struct value value = set ? read_set(reader) : read_braces(reader);
    parser->depth--;
    return value;
}

/* Takes `name(`. An action's namespace may have the same name. */
static bool accept_group(struct parser *parser, const char *name)
{
    if (!parser_at(parser, name) || !span_is(parser_peek(parser).place.text, "("))
        return false;
    parser_advance(parser);
    parser_advance(parser);
    return true;
}

static struct entity read_stored_entity(struct line_reader *reader)
{
    struct parser *parser = &reader->parser;
    struct entity entity = {read_entity(parser, "an entity")};
    expect(parser, ":");
    expect(parser, "{");
    entity.attributes = read_record(reader, "}");
    if (!parser_accept(parser, "in"))
        return entity;
    struct place start = parser->token.place;
    expect(parser, "[");
    entity.parents = read_set(reader);
    for (size_t i = 0; i < entity.parents.set.count; i++)
        if (entity.parents.set.items[i].type != VALUE_ENTITY)
            refuse(parser->compiler, parser_since(parser, start),
                   "an entity's parents must be entities");
    return entity;
}

static void read_entities(struct line_reader *reader, struct trace_event *event)
{
    struct compiler *compiler = reader->parser.compiler;
    struct place start = reader->parser.previous.place;
    cleanup_vec VEC(struct entity) entities = {0};
    cleanup_vec VEC(struct value) ids = {0};
    while (list_continues(&reader->parser, !entities.count, ")")) {
        struct entity entity = read_stored_entity(reader);
        vec_push(&entities, entity);
        vec_push(&ids, entity.uid);
    }
    if (value_set(ids.items, ids.count).set.count < ids.count)
        refuse(compiler, parser_since(&reader->parser, start), "an entity is given twice here");
    event->entity_count = entities.count;
    event->entities =
        arena_copy(compiler->arena, entities.items, entities.count, sizeof *entities.items);
}

static void read_stamp(struct parser *parser, struct trace_event *event)
{
    struct place start = parser->token.place;
    if (!parser_accept(parser, "@") ||
        (parser->token.kind != TOKEN_INTEGER && !parser_at(parser, "-")))
        expected(parser, "the event's time in seconds, such as `@10`");
    struct value seconds = parser->compiler->failed ? value_long(0) : read_number(parser);
    event->stamp = parser_since(parser, start);
    if (seconds.type == VALUE_LONG)
        event->seconds = seconds.number;
    else
        refuse(parser->compiler, event->stamp,
               "a time is a whole number of seconds that fits in 64 bits");
}

static void read_event(struct line_reader *reader, struct trace_event *event)
{
    struct parser *parser = &reader->parser;
    read_stamp(parser, event);
    if (accept_group(parser, "scope")) {
        struct value scope = read_record(reader, ")");
        event->principal = value_field(scope, SPAN("principal"));
        event->resource = value_field(scope, SPAN("resource"));
    }
    if (accept_group(parser, "entities"))
        read_entities(reader, event);
    if (accept_group(parser, "request_context"))
        event->context = read_record(reader, ")");
    struct token head = parser->token;
    if (head.kind == TOKEN_NAME && head.place.text.data[head.place.text.size] == '(')
        refuse(parser->compiler, head.place,
               "expected an event, such as `Action::\"name\"::request(...)`\nonly `scope(...)`, "
               "`entities(...)` and `request_context(...)` can come before it, in that order");
    event->action = read_entity(parser, "an event, such as `Action::\"name\"::request(...)`");
    if (!parser_accept(parser, "::") || parser->token.kind != TOKEN_NAME)
        expected(parser, "a kind of event, such as `::request`");
    event->kind = parser_advance(parser).place.text;
    expect(parser, "(");
    event->fields = read_record(reader, ")");
    if (parser->token.kind != TOKEN_END && parser->token.place.text.data[-1] == '\r')
        refuse(parser->compiler, parser->token.place,
               "the line before this ends with a carriage return alone\nsave the trace with LF or "
               "CRLF line ends");
    if (parser->token.kind != TOKEN_END)
        expected(parser, "the end of the line");
}

struct trace_event trace_read_event(struct compiler *compiler, const struct policy_source *line)
{
    struct line_reader reader = {parser_start(compiler, line)};
    struct trace_event event = {0};
    if (reader.parser.token.kind != TOKEN_END)
        read_event(&reader, &event);
    free(reader.members.items);
    return event;
}
