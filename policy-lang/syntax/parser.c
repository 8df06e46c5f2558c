#include "policy-lang/syntax/parser.h"

#include "policy-lang/cedar/function.h"

struct parser parser_start(struct compiler *compiler, const struct policy_source *source)
{
    struct parser parser = {compiler, lexer_start(compiler, source)};
    parser.previous = parser.token = lexer_next(&parser.lexer);
    return parser;
}

struct token parser_advance(struct parser *parser)
{
    parser->previous = parser->token;
    parser->token = lexer_next(&parser->lexer);
    return parser->previous;
}

struct token parser_peek(const struct parser *parser)
{
    struct lexer ahead = parser->lexer;
    return lexer_next(&ahead);
}

static const char *advice_for_token(const struct parser *parser)
{
    enum {
        CEDAR = 1,
        TEMPORAL = 2,
        BOTH = CEDAR | TEMPORAL
    };
    static const char no_or[] =
        "\na temporal condition has no \"or\": write `when { temporal { A } "
        "|| temporal { B } }`, or `!(!A && !B)`";
    static const char no_arithmetic[] = "\na temporal condition has no arithmetic";
    static const char outside[] = "\nthis belongs in a temporal block: `when temporal { ... }`";
    static const struct {
        const char *token;
        int language;
        const char *advice;
    } table[] = {
        {"=", BOTH, "\nto compare, write `==`"},
        {"and", BOTH, "\ndid you mean `&&`?"},
        {"or", CEDAR, "\ndid you mean `||`?"},
        {"or", TEMPORAL, no_or},
        {"||", TEMPORAL, no_or},
        {"+", TEMPORAL, no_arithmetic},
        {"-", TEMPORAL, no_arithmetic},
        {"*", TEMPORAL, no_arithmetic},
        {"since", TEMPORAL, "\nput parentheses around the first `since`"},
        {"like", TEMPORAL, "\nhere `like` goes in a field pattern: `input.path: like \"./src/*\"`"},
        {"contains", CEDAR, "\nit is a method: `set.contains(item)`"},
        {"::", CEDAR, outside},
        {"since", CEDAR, outside},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].language & (parser->temporal ? TEMPORAL : CEDAR) &&
            parser_at(parser, table[i].token))
            return table[i].advice;
    bool in_fraction =
        parser->previous.kind == TOKEN_INTEGER
            ? parser_at(parser, ".")
            : parser->token.kind == TOKEN_INTEGER && span_is(parser->previous.place.text, ".");
    if (in_fraction)
        return "\nnumbers are whole; a fraction is written decimal(\"1.5\")";
    if (parser->previous.kind == TOKEN_INTEGER && window_unit(parser->token.place.text))
        return "\na window belongs in `when temporal { ... }`; elsewhere write duration(\"1h\")";
    struct span string = parser->previous.place.text;
    if (parser->previous.kind != TOKEN_STRING)
        return "";
    if (span_has(string, "\u201D") || span_has(string, "\u201C"))
        return "\nthe string before it has a curly quote, which does not end it; type a straight "
               "one";
    if (memchr(string.data, '\n', string.size))
        return "\nthe string before it began on an earlier line; is a closing quote missing there?";
    return "";
}

struct node *parser_expected(struct parser *parser, const char *what)
{
    struct compiler *compiler = parser->compiler;
    struct place place = parser->token.place;
    if (parser->token.kind == TOKEN_END)
        refuse(compiler, parser->previous.place, "expected %s after this, but the file ends", what);
    else
        refuse(compiler, place, "expected %s, but found `%s`%s", what,
               place_excerpt(compiler->arena, place),
               parser->in_schema ? "" : advice_for_token(parser));
    parser_advance(parser);
    return node_new(compiler, NODE_LITERAL, place, NULL, 0);
}

void parser_expect(struct parser *parser, const char *text)
{
    if (!parser_accept(parser, text))
        parser_expected(parser, arena_printf(parser->compiler->arena, "`%s`", text));
}

struct token parser_take(struct parser *parser, enum token_kind kind, const char *what)
{
    if (parser->token.kind != kind)
        parser_expected(parser, what);
    return parser_advance(parser);
}

struct place parser_since(const struct parser *parser, struct place start)
{
    struct span last = parser->previous.place.text;
    if (last.data > start.text.data)
        start.text.size = last.data + last.size - start.text.data;
    return start;
}

struct node *parser_node(struct parser *parser, enum node_kind kind, struct place start,
                         const node_vec *children)
{
    return node_new(parser->compiler, kind, parser_since(parser, start), children->items,
                    children->count);
}

bool parser_has_room(struct parser *parser)
{
    if (parser->depth < MAX_NESTING)
        return true;
    refuse(parser->compiler, parser->token.place, "this is nested more than %d deep", MAX_NESTING);
    parser_advance(parser);
    return false;
}

struct node *parse_nested(struct parser *parser, parse_function *parse)
{
    if (!parser_has_room(parser))
        return parser_expected(parser, "less");
    parser->depth++;
    struct node *node = parse(parser);
    parser->depth--;
    return node;
}

void parse_list(struct parser *parser, parse_function *item, const char *close, node_vec *items)
{
    while (!parser_accept(parser, close)) {
        vec_push(items, parse_nested(parser, item));
        if (!parser_at(parser, close) && !parser_accept(parser, ",")) {
            parser_expected(parser, arena_printf(parser->compiler->arena, "`,` or `%s`", close));
            return;
        }
        if (parser->temporal && parser->compiler->standard && parser_at(parser, close) &&
            span_is(parser->previous.place.text, ","))
            refuse(parser->compiler, parser->previous.place,
                   "in Dogwood's temporal conditions, no list ends with a comma\nremove it");
    }
}

struct node *parse_children(struct parser *parser, enum node_kind kind, struct place start,
                            parse_function *item, const char *close)
{
    cleanup_vec node_vec items = {0};
    parse_list(parser, item, close, &items);
    return parser_node(parser, kind, start, &items);
}

struct node *parse_chain(struct parser *parser, enum node_kind kind, const char *symbol,
                         parse_function *operand)
{
    struct place start = parser->token.place;
    struct node *first = operand(parser);
    if (!parser_at(parser, symbol))
        return first;
    cleanup_vec node_vec operands = {0};
    vec_push(&operands, first);
    while (parser_accept(parser, symbol))
        vec_push(&operands, operand(parser));
    return parser_node(parser, kind, start, &operands);
}

struct node *parse_negations(struct parser *parser, parse_function *operand)
{
    struct place start = parser->token.place;
    size_t count = 0;
    while (parser_accept(parser, "!"))
        count++;
    struct node *node = operand(parser);
    for (; count && !parser->compiler->failed; count--)
        node = PARSED(parser, NODE_NOT, start, node);
    return node;
}

static enum comparison comparison_at(const struct parser *parser)
{
    static const char *const symbols[] = {
        [LESS] = "<",    [EQUAL] = "==",     [LESS_OR_EQUAL] = "<=",
        [GREATER] = ">", [NOT_EQUAL] = "!=", [GREATER_OR_EQUAL] = ">=",
    };
    for (enum comparison comparison = LESS; comparison < COUNT_OF(symbols); comparison++)
        if (parser_at(parser, symbols[comparison]))
            return comparison;
    return 0;
}

struct node *parse_comparison(struct parser *parser, struct node *left, parse_function *operand)
{
    enum comparison comparison = comparison_at(parser);
    if (!comparison)
        return left;
    parser_advance(parser);
    struct node *right = operand(parser);
    struct node *node = PARSED(parser, NODE_COMPARE, left->place, left, right);
    node->comparison = comparison;
    if (comparison_at(parser))
        refuse(parser->compiler, parser->token.place,
               "comparisons cannot be chained\nwrite `a < b && b < c`");
    return node;
}

static struct span keep_text(struct parser *parser, const struct buffer *text)
{
    return (struct span){arena_span(parser->compiler->arena, buffer_span(text)), text->size};
}

bool is_reserved_word(struct span name)
{
    static const char *const reserved[] = {"true", "false", "if", "then",    "else", "in",
                                           "like", "has",   "is", "__cedar", NULL};
    return span_is_among(name, reserved);
}

bool parser_is_lenient(const struct parser *parser)
{
    const char *suffix = strrchr(parser->lexer.source->name, '.');
    return parser->compiler->standard && !(suffix && string_equal(suffix, ".cedar"));
}

struct token parse_unreserved(struct parser *parser, const char *what)
{
    struct span name = parser->token.place.text;
    if (parser->compiler->standard && !parser->temporal && !parser->in_schema &&
        is_reserved_word(name))
        refuse(parser->compiler, parser->token.place,
               "`%.*s` is a reserved word\nas a field's name, it goes in quotes: x[\"%.*s\"], x "
               "has \"%.*s\"",
               SPAN_ARG(name), SPAN_ARG(name), SPAN_ARG(name));
    return parser_take(parser, TOKEN_NAME, what);
}

static bool namespace_continues(const struct parser *parser)
{
    return parser_at(parser, "::") && parser_peek(parser).kind == TOKEN_NAME;
}

struct span parse_type_name(struct parser *parser)
{
    struct span first = parse_unreserved(parser, "a type").place.text;
    if (!namespace_continues(parser))
        return first;
    cleanup_buffer struct buffer name = {0};
    buffer_add(&name, first.data, first.size);
    while (namespace_continues(parser)) {
        parser_advance(parser);
        struct span part = parse_unreserved(parser, "a type").place.text;
        buffer_printf(&name, "::%.*s", SPAN_ARG(part));
    }
    return keep_text(parser, &name);
}

struct spans parse_path(struct parser *parser)
{
    struct span names[MAX_NESTING];
    size_t count = 0;
    do {
        bool literal = !count && (parser_at(parser, "true") || parser_at(parser, "false"));
        const char *what = "the name of a field";
        struct token name = parser_is_lenient(parser) && !literal
                                ? parser_take(parser, TOKEN_NAME, what)
                                : parse_unreserved(parser, what);
        names[count++] = name.place.text;
    } while (count < COUNT_OF(names) && parser_accept(parser, "."));
    return (struct spans){arena_copy(parser->compiler->arena, names, count, sizeof *names), count};
}

struct spans parse_glob(struct parser *parser)
{
    return token_glob(parser->compiler, parser_take(parser, TOKEN_STRING, "a pattern in quotes"));
}

static struct node *new_literal(struct parser *parser, struct place start, struct value value)
{
    struct node *node =
        node_new(parser->compiler, NODE_LITERAL, parser_since(parser, start), NULL, 0);
    node->value = value;
    return node;
}

static struct node *parse_integer(struct parser *parser)
{
    struct place start = parser->token.place;
    int sign = parser_accept(parser, "-") ? -1 : 1;
    struct span digits = parser_advance(parser).place.text;
    int64_t number = 0;
    for (size_t i = 0; i < digits.size; i++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, sign * (digits.data[i] - '0'), &number))
            refuse(parser->compiler, parser_since(parser, start),
                   "this number does not fit in a Long, which has 64 bits");
    return new_literal(parser, start, value_long(number));
}

static struct node *parse_parameter(struct parser *parser)
{
    struct place place = parser_advance(parser).place;
    struct node *node = node_new(parser->compiler, NODE_PARAMETER, place, NULL, 0);
    node->name = place.text;
    if (!parser->macro) {
        bool slot = span_is(place.text, "?principal") || span_is(place.text, "?resource");
        if (!slot || !parser->in_scope)
            refuse(parser->compiler, place, "`%.*s` has a meaning only in the %s",
                   SPAN_ARG(place.text), slot ? "scope of a template" : "body of a macro");
        return node;
    }
    struct spans parameters = parser->macro->parameters;
    struct suggestion suggestion = {place.text};
    for (node->slot = 0; (size_t)node->slot < parameters.count; node->slot++)
        if (span_equal(parameters.items[node->slot], place.text))
            return node;
    for (size_t i = 0; i < parameters.count; i++)
        suggestion_offer(&suggestion, parameters.items[i]);
    refuse(parser->compiler, place, "the macro has no parameter `%.*s`\n%s", SPAN_ARG(place.text),
           did_you_mean(parser->compiler, &suggestion, "add it to the macro's parameters"));
    return node;
}

static struct node *parse_call(struct parser *parser, struct place start, struct span name,
                               parse_function *argument)
{
    if (memchr(name.data, ':', name.size))
        refuse(parser->compiler, parser_since(parser, start),
               "information providers are not supported, and `%.*s` is a call to one\n"
               "work the value out beforehand, and pass it in the request's context",
               SPAN_ARG(name));
    struct node *node = parse_children(parser, NODE_CALL, start, argument, ")");
    node->name = name;
    const struct function *function = function_find(name);
    if (function && function->constructor) {
        node->kind = NODE_FUNCTION;
        node->function = function;
    } else if (parser->macro) {
        refuse(parser->compiler, node->place,
               "the body of a macro cannot call a macro\npass the call in as an argument");
    } else {
        node->temporal = parser->temporal;
    }
    return node;
}

static struct node *parse_entity_or_call(struct parser *parser, parse_function *argument)
{
    struct place start = parser->token.place;
    struct span name = parse_type_name(parser);
    if (parser_accept(parser, "("))
        return parse_call(parser, start, name, argument);
    if (!parser_accept(parser, "::"))
        refuse(parser->compiler, parser_since(parser, start),
               "an entity's id goes in quotes\nwrite it like Action::\"shell:exec\"");
    struct token id = parser_take(parser, TOKEN_STRING, "an id in quotes");
    return new_literal(parser, start, value_entity(name, token_string(parser->compiler, id)));
}

static struct node *parse_named_term(struct parser *parser, parse_function *argument)
{
    struct place start = parser->token.place;
    struct span next = parser_peek(parser).place.text;
    if (span_is(next, "::"))
        return parse_entity_or_call(parser, argument);
    for (enum node_kind kind = NODE_PRINCIPAL; kind <= NODE_CONTEXT; kind++)
        if (parser_accept(parser, request_part_name(kind)))
            return node_new(parser->compiler, kind, start, NULL, 0);
    if (parser_accept(parser, "true") || parser_accept(parser, "false"))
        return new_literal(parser, start, value_bool(span_is(start.text, "true")));
    return span_is(next, "(") ? parse_entity_or_call(parser, argument) : NULL;
}

struct node *parse_common_term(struct parser *parser, parse_function *item)
{
    struct place start = parser->token.place;
    switch (parser->token.kind) {
    case TOKEN_NAME:
        return parse_named_term(parser, item);
    case TOKEN_INTEGER:
        return parse_integer(parser);
    case TOKEN_STRING:
        return new_literal(parser, start,
                           value_string(token_string(parser->compiler, parser_advance(parser))));
    case TOKEN_PARAMETER:
        return parse_parameter(parser);
    default:
        if (parser_at(parser, "-") && parser_peek(parser).kind == TOKEN_INTEGER)
            return parse_integer(parser);
        if (parser_accept(parser, "["))
            return parse_children(parser, NODE_SET, start, item, "]");
        return NULL;
    }
}

struct node *parse_attribute(struct parser *parser, struct node *record)
{
    struct span name = parse_unreserved(parser, "the name of a field").place.text;
    struct node *node = PARSED(parser, NODE_ATTRIBUTE, record->place, record);
    node->name = name;
    return node;
}
