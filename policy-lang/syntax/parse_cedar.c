/* Cedar's expressions, from the tightest binding to the loosest. */
#include "policy-lang/cedar/function.h"
#include "policy-lang/syntax/parser.h"

enum {
    MAX_RECORD_FIELDS = 1000 /* comparing record types is quadratic */
};

static struct node *parse_field(struct parser *parser)
{
    struct token key =
        parser->token.kind == TOKEN_STRING || (parser_at(parser, "if") && parser_is_lenient(parser))
            ? parser_advance(parser)
            : parse_unreserved(parser, "the name of a field");
    parser_expect(parser, ":");
    struct node *value = parse_expression(parser);
    struct node *field = NODE_OF(parser->compiler, NODE_FIELD, key.place, value);
    field->name = key.kind == TOKEN_STRING ? token_string(parser->compiler, key) : key.place.text;
    return field;
}

static int order_by_name(const void *a, const void *b)
{
    return span_compare((*(struct node *const *)a)->name, (*(struct node *const *)b)->name);
}

static struct node *parse_record(struct parser *parser, struct place start)
{
    struct node *record = parse_children(parser, NODE_RECORD, start, parse_field, "}");
    if (record->count > MAX_RECORD_FIELDS)
        refuse(parser->compiler, start, "this record has more than %d fields", MAX_RECORD_FIELDS);
    qsort(record->children, record->count, sizeof *record->children, order_by_name);
    for (size_t i = 1; i < record->count; i++)
        if (!order_by_name(&record->children[i - 1], &record->children[i]))
            refuse(parser->compiler, record->children[i]->place, "the record has this field twice");
    return record;
}

static const char *advice_for_name(struct parser *parser)
{
    static const char *const known[] = {"principal", "action", "resource", "context",
                                        "true",      "false",  "temporal"};
    static const char *const temporal[] = {"formerly", "previous", "exists", "count", "sum", NULL};
    if (span_is_among(parser->token.place.text, temporal))
        return "this belongs in a temporal block: `when temporal { ... }`";
    if (parser_at(parser, "not"))
        return "did you mean `!`?";
    if (parser_at(parser, "if"))
        return "put parentheses around the `if`";
    struct suggestion suggestion = {parser->token.place.text};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        suggestion_offer(&suggestion, span_of(known[i]));
    return did_you_mean(parser->compiler, &suggestion,
                        "a field is written context.input.NAME, and a string goes in quotes");
}

static struct node *parse_primary(struct parser *parser)
{
    struct place start = parser->token.place;
    if (parser_at(parser, "temporal") && !span_is(parser_peek(parser).place.text, "::")) {
        parser_advance(parser);
        struct node *condition = parse_temporal_block(parser);
        return PARSED(parser, NODE_TEMPORAL, start, condition);
    }
    if (parser_accept(parser, "{"))
        return parse_record(parser, start);
    if (parser_accept(parser, "(")) {
        struct node *inner = parse_nested(parser, parse_expression);
        parser_expect(parser, ")");
        inner->place = parser_since(parser, start);
        return inner;
    }
    struct node *term = parse_common_term(parser, parse_expression);
    if (term)
        return term;
    if (parser->token.kind == TOKEN_NAME)
        refuse(parser->compiler, start, "unknown name `%.*s`\n%s", SPAN_ARG(start.text),
               advice_for_name(parser));
    return parser_expected(parser, "an expression");
}

/* `attribute` turned out to be followed by arguments. */
static struct node *parse_method(struct parser *parser, const struct node *attribute)
{
    const struct function *function = function_find(attribute->name);
    if (!function || function->constructor)
        refuse(parser->compiler, place_within(attribute->place, attribute->name),
               "unknown method `%.*s`\n%s", SPAN_ARG(attribute->name),
               function_advice(parser->compiler, attribute->name));
    cleanup_vec node_vec arguments = {0};
    vec_push(&arguments, attribute->children[0]);
    parse_list(parser, parse_expression, ")", &arguments);
    struct node *node = parser_node(parser, NODE_FUNCTION, attribute->place, &arguments);
    node->name = attribute->name;
    node->function = function;
    return node;
}

static struct node *parse_index(struct parser *parser, struct node *record)
{
    struct token key = parser_take(parser, TOKEN_STRING, "the name of a field in quotes");
    parser_expect(parser, "]");
    struct node *node = PARSED(parser, NODE_ATTRIBUTE, record->place, record);
    node->name = token_string(parser->compiler, key);
    return node;
}

static struct node *parse_member(struct parser *parser)
{
    struct node *node = parse_primary(parser);
    for (;;) {
        if (parser_accept(parser, "[")) {
            node = parse_index(parser, node);
        } else if (parser_accept(parser, ".")) {
            node = parse_attribute(parser, node);
            if (parser_accept(parser, "("))
                node = parse_method(parser, node);
        } else {
            return node;
        }
    }
}

/* -x is 0 - x. A minus straight before digits is part of the literal. */
static struct node *parse_signed(struct parser *parser)
{
    if (!parser_at(parser, "-") || parser_peek(parser).kind == TOKEN_INTEGER)
        return parse_member(parser);
    struct place start = parser_advance(parser).place;
    struct node *zero = node_new(parser->compiler, NODE_LITERAL, start, NULL, 0);
    zero->value = value_long(0);
    struct node *operand = parse_nested(parser, parse_signed);
    return PARSED(parser, NODE_SUBTRACT, start, zero, operand);
}

/* An operand may follow a run of `!`, or else of `-`: in Cedar's grammar, up to four. */
static void check_signs(const struct parser *parser)
{
    struct parser ahead = *parser;
    for (size_t count = 1; parser_at(&ahead, "!") || parser_at(&ahead, "-"); count++) {
        struct place sign = parser_advance(&ahead).place;
        if ((count > 4 && !parser_is_lenient(parser)) ||
            !span_equal(sign.text, parser->token.place.text))
            refuse(parser->compiler, sign,
                   "Cedar allows up to four of `!`, or else of `-`, in a row\n"
                   "put the rest in parentheses");
    }
}

static struct node *parse_unary(struct parser *parser)
{
    if (parser->compiler->standard)
        check_signs(parser);
    return parser_at(parser, "!") ? parse_negations(parser, parse_member) : parse_signed(parser);
}

static struct node *parse_right_side(struct parser *parser, enum node_kind kind, struct node *left,
                                     parse_function *operand)
{
    struct node *right = operand(parser);
    return PARSED(parser, kind, left->place, left, right);
}

static struct node *parse_product(struct parser *parser)
{
    struct node *node = parse_unary(parser);
    while (parser_accept(parser, "*"))
        node = parse_right_side(parser, NODE_MULTIPLY, node, parse_unary);
    return node;
}

static struct node *parse_sum(struct parser *parser)
{
    struct node *node = parse_product(parser);
    while (parser_at(parser, "+") || parser_at(parser, "-")) {
        bool add = span_is(parser_advance(parser).place.text, "+");
        node = parse_right_side(parser, add ? NODE_ADD : NODE_SUBTRACT, node, parse_product);
    }
    return node;
}

static struct node *parse_has(struct parser *parser, struct node *record)
{
    struct spans path;
    if (parser->token.kind == TOKEN_STRING) {
        struct span *name = arena_new(parser->compiler->arena, struct span, 1);
        *name = token_string(parser->compiler, parser_advance(parser));
        path = (struct spans){name, 1};
    } else {
        path = parse_path(parser);
    }
    struct node *node = PARSED(parser, NODE_HAS, record->place, record);
    node->path = path;
    return node;
}

static struct node *parse_like(struct parser *parser, struct node *text)
{
    struct spans glob = parse_glob(parser);
    struct node *node = PARSED(parser, NODE_LIKE, text->place, text);
    node->glob = glob;
    return node;
}

static struct node *parse_is(struct parser *parser, struct node *entity)
{
    struct span type = parse_type_name(parser);
    struct node *node = parser_accept(parser, "in")
                            ? parse_right_side(parser, NODE_IS, entity, parse_sum)
                            : PARSED(parser, NODE_IS, entity->place, entity);
    node->name = type;
    return node;
}

static struct node *parse_relation(struct parser *parser)
{
    struct node *left = parse_sum(parser);
    if (parser_accept(parser, "in"))
        return parse_right_side(parser, NODE_IN, left, parse_sum);
    if (parser_accept(parser, "has"))
        return parse_has(parser, left);
    if (parser_accept(parser, "like"))
        return parse_like(parser, left);
    if (parser_accept(parser, "is"))
        return parse_is(parser, left);
    return parse_comparison(parser, left, parse_sum);
}

static struct node *parse_conjunction(struct parser *parser)
{
    return parse_chain(parser, NODE_AND, "&&", parse_relation);
}

struct node *parse_expression(struct parser *parser)
{
    struct place start = parser->token.place;
    if (!parser_accept(parser, "if"))
        return parse_chain(parser, NODE_OR, "||", parse_conjunction);
    struct node *test = parse_nested(parser, parse_expression);
    parser_expect(parser, "then");
    struct node *yes = parse_nested(parser, parse_expression);
    parser_expect(parser, "else");
    struct node *no = parse_nested(parser, parse_expression);
    return PARSED(parser, NODE_IF, start, test, yes, no);
}
