/* Dogwood's event schemas: templates from which each action's events are derived. */
#include "common/order.h"
#include "policy-lang/schemas/declarations.h"
#include "policy-lang/schemas/types.h"

enum {
    MAX_KINDS = 64,
    MAX_PINS = 32, /* of a kind; each becomes a request field of every temporal block */
};

enum field_form {
    FIELD_INPUTS,
    FIELD_OUTPUTS,
    FIELD_PRINCIPAL,
    FIELD_RESOURCE,
    FIELD_TYPED,
    FIELD_GROUP,
};

static const char *const selectors[] = {[FIELD_INPUTS] = "inputs",
                                        [FIELD_OUTPUTS] = "outputs",
                                        [FIELD_PRINCIPAL] = "principalType",
                                        [FIELD_RESOURCE] = "resourceType"};

struct template
{
    enum field_form form;
    struct place place;
    struct span name;
    struct reference type;
    struct template *members; /* sorted by name */
    size_t count;
};

struct event_parser {
    struct parser *parser;
    struct span binder;
    struct span path[MAX_NESTING + 1]; /* of the field being parsed */
    struct schema_pin pins[MAX_PINS];
    size_t pin_count;
};

static enum field_form parse_selector(struct event_parser *events)
{
    struct parser *parser = events->parser;
    enum field_form form = FIELD_INPUTS;
    while (form < COUNT_OF(selectors) && !parser_accept(parser, selectors[form]))
        form++;
    if (form == COUNT_OF(selectors))
        parser_expected(parser, "`inputs`, `outputs`, `principalType` or `resourceType`");
    parser_expect(parser, "(");
    struct place argument = parser_take(parser, TOKEN_NAME, "the name in `< >`").place;
    if (!span_equal(argument.text, events->binder))
        refuse(parser->compiler, argument, "the event calls its action `%.*s`\nwrite that here",
               SPAN_ARG(events->binder));
    parser_expect(parser, ")");
    return form;
}

static struct template parse_spread(struct event_parser *events)
{
    struct parser *parser = events->parser;
    struct place start = parser->token.place;
    for (int i = 0; i < 3; i++)
        if (!parser_accept(parser, ".") || parser->previous.place.text.data != start.text.data + i)
            refuse(parser->compiler, start, "expected three dots\nwrite it like `...inputs(A)`");
    enum field_form form = parse_selector(events);
    struct place place = parser_since(parser, start);
    if (form > FIELD_OUTPUTS)
        refuse(parser->compiler, place,
               "this is a type, which has no fields to spread\nwrite it after `NAME:`");
    return (struct template){form, place, form == FIELD_INPUTS ? SPAN("input") : SPAN("output")};
}

static void parse_pin(struct event_parser *events, const struct template *field)
{
    struct parser *parser = events->parser;
    struct schema_pin pin = {.root = PIN_CONTEXT};
    if (parser_accept(parser, "principal"))
        pin.root = PIN_PRINCIPAL;
    else if (parser_accept(parser, "resource"))
        pin.root = PIN_RESOURCE;
    else if (!parser_accept(parser, "context") || !parser_at(parser, "."))
        parser_expected(parser, "`principal`, `resource` or `context.NAME`");
    if (parser_accept(parser, "."))
        pin.reference = parse_path(parser);

    size_t count = parser->depth;
    pin.field = (struct spans){
        arena_copy(parser->compiler->arena, events->path, count, sizeof *events->path), count};
    if (field->form == FIELD_GROUP)
        refuse(parser->compiler, field->place, "a group cannot be pinned\npin a field inside it");
    if (events->pin_count == MAX_PINS)
        refuse(parser->compiler, field->place, "an event has at most %d pins", MAX_PINS);
    else
        events->pins[events->pin_count++] = pin;
}

static void parse_group(struct event_parser *events, struct template *group);

static void parse_field_type(struct event_parser *events, struct template *field)
{
    struct parser *parser = events->parser;
    struct place start = parser->token.place;
    if (parser_at(parser, "{")) {
        parse_group(events, field);
    } else if (span_is(parser_peek(parser).place.text, "(")) {
        field->form = parse_selector(events);
        if (field->form <= FIELD_OUTPUTS)
            refuse(parser->compiler, parser_since(parser, start),
                   "these are fields, not a type\nspread them: `...%s(%.*s)`",
                   selectors[field->form], SPAN_ARG(events->binder));
    } else {
        field->form = FIELD_TYPED;
        field->type.type = parse_type_name(parser);
        field->type.place = parser_since(parser, start);
        if (parser_at(parser, "<"))
            refuse(parser->compiler, start,
                   "a field's type is just a name\ngive the set one in the Cedar schema: `type "
                   "Names = Set<String>;`");
    }
}

static struct template parse_field(struct event_parser *events)
{
    struct parser *parser = events->parser;
    if (parser_at(parser, "."))
        return parse_spread(events);
    bool pinned = parser_peek(parser).kind == TOKEN_NAME && parser_accept(parser, "pin");
    struct template field = {.place = parser_take(parser, TOKEN_NAME, "a field or `...`").place};
    events->path[parser->depth - 1] = field.name = field.place.text;
    parser_expect(parser, ":");
    parse_field_type(events, &field);
    if (pinned != parser_accept(parser, "="))
        refuse(parser->compiler, field.place, "%s",
               pinned ? "this pin has no value\nadd one, such as `= principal` or `= context.NAME`"
                      : "only a pinned field has a value\nput `pin` before it");
    if (pinned)
        parse_pin(events, &field);
    return field;
}

static int compare_templates(const void *a, const void *b)
{
    const struct template *left = a, *right = b;
    const char *first = left->place.text.data, *second = right->place.text.data;
    return span_compare(left->name, right->name) ?: ORDER(first, second);
}

static void parse_group(struct event_parser *events, struct template *group)
{
    struct parser *parser = events->parser;
    group->form = FIELD_GROUP;
    if (!parser_has_room(parser))
        return;
    cleanup_vec VEC(struct template) members = {0};
    parser_expect(parser, "{");
    parser->depth++;
    for (bool more = !parser_accept(parser, "}"); more; more = more_in_braces(parser))
        vec_push(&members, parse_field(events));
    parser->depth--;
    group->members = keep_items(parser->compiler->arena, &members);
    group->count = members.count;
    qsort(group->members, group->count, sizeof *group->members, compare_templates);
    for (size_t i = 1; i < group->count; i++)
        if (span_equal(group->members[i - 1].name, group->members[i].name))
            refuse(parser->compiler, group->members[i].place,
                   "there is already a field `%.*s` here\nremove or rename one",
                   SPAN_ARG(group->members[i].name));
}

static bool at_directive(const struct parser *parser)
{
    return parser_at(parser, "max_window") || parser_at(parser, "max_horizon");
}

static struct schema_kind parse_event(struct parser *parser, const struct schema *schema,
                                      struct template *fields)
{
    struct event_parser events = {parser};
    struct compiler *compiler = parser->compiler;
    if (at_directive(parser))
        refuse(compiler, parser->token.place, "this comes after an event\nmove it to the top");
    struct schema_kind kind = {.decides = parser_accept(parser, "decision")};
    kind.attempt = kind.decides;
    if (!parser_accept(parser, "event"))
        parser_expected(parser, "an event, such as `decision event <A>::request { ... }`");
    parser_expect(parser, "<");
    events.binder = parser_take(parser, TOKEN_NAME, "a name for the action").place.text;
    parser_expect(parser, ">");
    parser_expect(parser, "::");
    fields->place = parser_take(parser, TOKEN_NAME, "a kind of event").place;
    kind.name = fields->place.text;
    if (schema_find_kind(schema, kind.name) >= 0)
        refuse(compiler, fields->place,
               "this kind is declared twice\nmerge the two, or rename one");
    parse_group(&events, fields);
    kind.pins = arena_copy(compiler->arena, events.pins, events.pin_count, sizeof *events.pins);
    kind.pin_count = events.pin_count;
    return kind;
}

static int64_t parse_interval(struct parser *parser)
{
    struct place digits = parser_take(parser, TOKEN_INTEGER, "a time, such as `24h`").place;
    int64_t unit = window_unit(parser->token.place.text), amount;
    if (!unit)
        parser_expected(parser, "one unit of time (s, m, h or d), as in `90m`");
    parser_advance(parser);
    /* Sums of nested windows must not overflow. */
    const int64_t longest = INT64_MAX / (2 * MAX_NESTING);
    if (!span_to_number(digits.text, 10, &amount) ||
        __builtin_mul_overflow(amount, unit, &amount) || amount > longest)
        return longest;
    if (!amount)
        refuse(parser->compiler, digits, "a limit cannot be zero\nraise it, or leave it out");
    return amount;
}

static void parse_directives(struct parser *parser, struct schema *schema)
{
    while (at_directive(parser)) {
        struct place name = parser_advance(parser).place;
        int64_t *limit =
            span_is(name.text, "max_window") ? &schema->max_window : &schema->max_horizon;
        if (*limit)
            refuse(parser->compiler, name, "this is set twice\nremove one");
        parser_expect(parser, "=");
        *limit = parse_interval(parser);
        if (schema->max_horizon && schema->max_window > schema->max_horizon)
            refuse(parser->compiler, name,
                   "max_window is longer than max_horizon\nshorten it, or leave it out");
    }
    schema->max_window = schema->max_window ?: schema->max_horizon ?: window_unit(SPAN("d"));
}

struct derivation {
    struct resolver *resolver;
    const struct schema_action *action;
    size_t field_count;
};

static const struct type *one_of(struct arena *arena, struct type_list types)
{
    if (types.count <= 1)
        return types.count ? types.items[0] : &type_any;
    struct type *several = arena_new(arena, struct type, 1);
    *several = (struct type){VALUE_ENTITY, .alternatives = types};
    return several;
}

/* An event need not carry a group that is empty, or that the context need not have. */
static struct attribute spread(const struct type *context, struct span name)
{
    static const struct type empty = {VALUE_RECORD};
    const struct attribute *group = type_attribute(context, name);
    if (!group || group->type->kind != VALUE_RECORD)
        return (struct attribute){name, &empty, .optional = true};
    return (struct attribute){name, group->type,
                              .optional = group->optional || !group->type->attribute_count};
}

/* An event may lack a field that the event schema names, unless it is pinned. */
static struct attribute derive(struct derivation *derivation, const struct template *field)
{
    const struct schema_action *action = derivation->action;
    struct compiler *compiler = derivation->resolver->compiler;
    if (++derivation->field_count > MAX_SCHEMA_ENTRIES)
        refuse(compiler, field->place,
               "for all actions together, the events have more than %d fields", MAX_SCHEMA_ENTRIES);
    switch (field->form) {
    case FIELD_INPUTS:
    case FIELD_OUTPUTS:
        return spread(action->context, field->name);
    case FIELD_PRINCIPAL:
        return (struct attribute){field->name, one_of(compiler->arena, action->principals),
                                  .optional = true};
    case FIELD_RESOURCE:
        return (struct attribute){field->name, one_of(compiler->arena, action->resources),
                                  .optional = true};
    case FIELD_TYPED:
        return (struct attribute){field->name,
                                  resolve_type_for(derivation->resolver, action, &field->type),
                                  .optional = true};
    default:
        break;
    }
    struct attribute *members = arena_new(compiler->arena, struct attribute, field->count);
    for (size_t i = 0; i < field->count; i++)
        members[i] = derive(derivation, &field->members[i]);
    struct type *record = arena_new(compiler->arena, struct type, 1);
    *record = (struct type){VALUE_RECORD, .attributes = members, .attribute_count = field->count,
                            .sorted = true};
    return (struct attribute){field->name, record, .optional = !field->count};
}

void derive_events(struct resolver *resolver, struct parser *parser)
{
    struct compiler *compiler = resolver->compiler;
    struct schema *schema = resolver->schema;
    struct template templates[MAX_KINDS] = {0};
    struct schema_kind *kinds = arena_new(compiler->arena, struct schema_kind, MAX_KINDS);
    schema->kinds = kinds;
    parse_directives(parser, schema);
    for (size_t i = 0; i < MAX_KINDS && parser->token.kind != TOKEN_END; i++) {
        kinds[i] = parse_event(parser, schema, &templates[i]);
        schema->kind_count++;
    }
    if (parser->token.kind != TOKEN_END)
        refuse(compiler, parser->token.place, "there are at most %d kinds of event", MAX_KINDS);
    if (!schema->kind_count)
        refuse(compiler, parser->token.place,
               "this declares no event\nit replaces the default schema whole; `weir policy schema "
               "--events` prints an example");

    struct derivation derivation = {resolver};
    for (size_t i = 0; i < schema->action_count && !compiler->failed; i++) {
        const struct type **events =
            arena_new(compiler->arena, const struct type *, schema->kind_count);
        derivation.action = &schema->actions[i];
        for (size_t kind = 0; kind < schema->kind_count; kind++)
            events[kind] = derive(&derivation, &templates[kind]).type;
        resolver->actions[i].events = events;
    }
}
