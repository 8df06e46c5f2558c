/* The top level of a source: rules and macro definitions. */
#include "policy-lang/syntax/parser.h"

enum {
    MAX_PARAMETERS = 32,
    MAX_MACROS = 1000,
};

static bool spans_contain(struct spans spans, struct span wanted)
{
    for (size_t i = 0; i < spans.count; i++)
        if (span_equal(spans.items[i], wanted))
            return true;
    return false;
}

/* Refuses the current token, which should have been one of `words`. */
static void expected_word(struct parser *parser, const char *const *words, const char *what)
{
    struct suggestion suggestion = {parser->token.place.text};
    for (; *words; words++)
        suggestion_offer(&suggestion, span_of(*words));
    if (parser->token.kind == TOKEN_NAME && suggestion.best.size)
        refuse(parser->compiler, parser->token.place, "expected %s\n%s", what,
               did_you_mean(parser->compiler, &suggestion, ""));
    parser_expected(parser, what);
}

static bool is_one_line(struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] < ' ')
            return false;
    return text.size > 0;
}

static void apply_annotation(struct parser *parser, struct rule *rule, struct span name,
                             struct span text, struct place place)
{
    struct arena *arena = parser->compiler->arena;
    if (span_is(name, "id")) {
        /* To Cedar it is an annotation like any other. */
        if (!is_one_line(text) && parser->compiler->standard)
            return;
        if (!is_one_line(text))
            refuse(parser->compiler, place,
                   "an id needs some text, on one line\nwrite it like @id(\"no-push\")");
        rule->about.id = arena_span(arena, text);
        rule->about.named = true;
        rule->place = place;
    } else if (span_is(name, "description")) {
        rule->about.description = arena_span(arena, text);
    } else if (span_is(name, "ask")) {
        rule->about.ask = true;
    }
}

static void parse_annotations(struct parser *parser, struct rule *rule)
{
    struct span seen[MAX_ANNOTATIONS];
    for (size_t count = 0; parser_at(parser, "@"); count++) {
        struct place start = parser_advance(parser).place;
        struct span name = parser_take(parser, TOKEN_NAME, "an annotation's name").place.text;
        struct span text = SPAN("");
        if (parser_accept(parser, "(")) {
            text = token_string(parser->compiler, parser_take(parser, TOKEN_STRING, "a string"));
            parser_expect(parser, ")");
        }
        struct place place = parser_since(parser, start);
        if (count == MAX_ANNOTATIONS) {
            refuse(parser->compiler, place, "a rule has at most %d annotations", MAX_ANNOTATIONS);
            return;
        }
        if (spans_contain((struct spans){seen, count}, name))
            refuse(parser->compiler, place, "the rule has @%.*s twice", SPAN_ARG(name));
        seen[count] = name;
        apply_annotation(parser, rule, name, text, place);
    }
}

static bool is_entity(const struct node *node)
{
    return node->kind == NODE_LITERAL && node->value.type == VALUE_ENTITY;
}

static bool is_entity_list(const struct node *node)
{
    for (size_t i = 0; i < node->count; i++)
        if (!is_entity(node->children[i]))
            return false;
    return node->kind == NODE_SET;
}

static bool is_slot(const struct node *node, enum node_kind part)
{
    return node->kind == NODE_PARAMETER && part != NODE_ACTION &&
           span_is(node->name, part == NODE_PRINCIPAL ? "?principal" : "?resource");
}

/* A scope has a few of the forms that an expression has. */
static bool fits_scope(const struct node *node, enum node_kind part)
{
    if (!node->count || node->children[0]->kind != part)
        return false;
    const struct node *right = node_last(node);
    bool one = is_entity(right) || is_slot(right, part);
    switch (node->kind) {
    case NODE_COMPARE:
        return node->comparison == EQUAL && one;
    case NODE_IN:
        return one || (part == NODE_ACTION && is_entity_list(right));
    case NODE_IS:
        return part != NODE_ACTION && (node->count == 1 || one);
    default:
        return false;
    }
}

static void check_action_types(struct parser *parser, const struct node *actions)
{
    for (size_t i = 0; i < actions->count; i++)
        check_action_types(parser, actions->children[i]);
    if (is_entity(actions) && !names_action_type(actions->value.entity.type))
        refuse(parser->compiler, actions->place,
               "this is not an action\nan action's type is `Action`, or ends in `::Action`");
}

/* A slot could be filled with any entity, so all that remains of its constraint is an `is`. */
static void add_constraint(struct rule *rule, struct node *node, node_vec *conjuncts)
{
    if (node_last(node)->kind == NODE_PARAMETER) {
        if (!rule->slot.source)
            rule->slot = node_last(node)->place;
        if (node->kind != NODE_IS)
            return;
        node->count = 1;
    }
    vec_push(conjuncts, node);
    rule->scope_count++;
}

static void parse_scope(struct parser *parser, struct rule *rule, node_vec *conjuncts)
{
    static const struct {
        enum node_kind kind;
        const char *name;
        const char *forms;
    } parts[] = {
        {NODE_PRINCIPAL, "principal", "`principal == Type::\"id\"`, `principal is Type`"},
        {NODE_ACTION, "action", "`action == Action::\"id\"`, `action in [Action::\"id\", ...]`"},
        {NODE_RESOURCE, "resource", "`resource == Type::\"id\"`, `resource is Type`"},
    };
    parser_expect(parser, "(");
    /* Dogwood takes any of the parts, in any order. */
    bool lenient = parser_is_lenient(parser), seen[COUNT_OF(parts)] = {false};
    for (size_t count = 0; count < COUNT_OF(parts) && !(lenient && parser_at(parser, ")"));
         count++) {
        size_t i = count;
        for (size_t other = 0; lenient && other < COUNT_OF(parts); other++)
            i = parser_at(parser, parts[other].name) ? other : i;
        if (seen[i] && parser_at(parser, parts[i].name))
            refuse(parser->compiler, parser->token.place, "the scope has `%s` twice",
                   parts[i].name);
        seen[i] = true;
        if (!parser_at(parser, parts[i].name))
            parser_expected(parser, arena_printf(parser->compiler->arena,
                                                 "`%s`, as in `(principal, action, resource)`",
                                                 parts[i].name));
        parser->in_scope = true;
        struct node *node = parse_expression(parser);
        parser->in_scope = false;
        bool fits = fits_scope(node, parts[i].kind);
        if (fits && parts[i].kind == NODE_ACTION && parser->compiler->standard)
            check_action_types(parser, node_last(node));
        if (fits)
            add_constraint(rule, node, conjuncts);
        else if (node->kind != parts[i].kind)
            refuse(parser->compiler, node->place,
                   "a scope cannot say this\nwrite %s or just `%s`; other tests go in `when { }`",
                   parts[i].forms, parts[i].name);
        if (!parser_accept(parser, ",") && !parser_at(parser, ")"))
            parser_expected(parser, count + 1 < COUNT_OF(parts) ? "`,`" : "`)`");
    }
    parser_expect(parser, ")");
}

static struct node *parse_cedar_block(struct parser *parser)
{
    parser_expect(parser, "{");
    struct node *body = parse_expression(parser);
    parser_expect(parser, "}");
    return body;
}

static struct node *parse_clause(struct parser *parser)
{
    struct place start = parser_advance(parser).place;
    struct node *body;
    if (parser_accept(parser, "temporal")) {
        body = parse_temporal_block(parser);
        body = PARSED(parser, NODE_TEMPORAL, start, body);
    } else {
        if (!parser_accept(parser, "guardrails") && !parser_at(parser, "{"))
            expected_word(parser, (const char *[]){"temporal", NULL}, "`{` or `temporal {`");
        body = parse_cedar_block(parser);
    }
    if (span_is(start.text, "when"))
        return body;
    return PARSED(parser, NODE_NOT, start, body);
}

static void parse_semicolon(struct parser *parser, const char *what)
{
    if (parser_accept(parser, ";"))
        return;
    if (parser->token.kind == TOKEN_END || parser_at(parser, "@") || parser_at(parser, "permit") ||
        parser_at(parser, "forbid") || parser_at(parser, "def"))
        refuse(parser->compiler, parser->previous.place,
               "expected `;` after this\nevery rule and macro ends with a semicolon");
    expected_word(parser, (const char *[]){"when", "unless", NULL}, what);
}

static void parse_effect(struct parser *parser, struct rule *rule, size_t index)
{
    struct token effect = parser->token;
    struct compiler *compiler = parser->compiler;
    if (parser_at(parser, "allow") || parser_at(parser, "deny"))
        refuse(compiler, effect.place, "expected `permit` or `forbid`\ndid you mean `%s`?",
               parser_at(parser, "allow") ? "permit" : "forbid");
    if (parser_at(parser, "when") || parser_at(parser, "unless"))
        refuse(compiler, effect.place, "this clause belongs to no rule\nremove the `;` before it");
    rule->about.forbid = parser_accept(parser, "forbid");
    if (!rule->about.forbid && !parser_accept(parser, "permit"))
        expected_word(parser, (const char *[]){"permit", "forbid", "def", NULL},
                      "`permit`, `forbid` or `def`");
    if (rule->about.ask && !rule->about.forbid && !compiler->standard)
        refuse(compiler, effect.place,
               "@ask has no meaning on a permit\nput it on the forbid that a person may override");

    rule->about.file = effect.place.source->name;
    rule->about.line = effect.line;
    if (!rule->about.named) {
        rule->place = effect.place;
        rule->about.id = compiler->standard ? arena_printf(compiler->arena, "policy%zu", index)
                                            : arena_printf(compiler->arena, "%s:%d",
                                                           rule->about.file, effect.line);
    }
}

static void parse_rule(struct parser *parser, struct program *program)
{
    struct rule rule = {.about.description = ""};
    struct place first = parser->token.place;
    parse_annotations(parser, &rule);
    struct place start = parser->token.place;
    parse_effect(parser, &rule, program->rules.count);
    cleanup_vec node_vec conjuncts = {0};
    parse_scope(parser, &rule, &conjuncts);
    while (parser_at(parser, "when") || parser_at(parser, "unless"))
        vec_push(&conjuncts, parse_clause(parser));
    parse_semicolon(parser, "`when`, `unless` or `;`");
    rule.about.text = parser_since(parser, first).text;
    rule.condition = parser_node(parser, NODE_AND, start, &conjuncts);
    vec_push(&program->rules, rule);
}

static struct spans parse_parameters(struct parser *parser)
{
    struct span names[MAX_PARAMETERS];
    size_t count = 0;
    parser_expect(parser, "(");
    while (!parser_at(parser, ")") && count < MAX_PARAMETERS) {
        struct place name = parser_take(parser, TOKEN_PARAMETER, "a parameter such as `?x`").place;
        if (spans_contain((struct spans){names, count}, name.text))
            refuse(parser->compiler, name, "the macro has this parameter twice");
        names[count++] = name.text;
        if (!parser_accept(parser, ","))
            break;
    }
    if (parser->compiler->standard && span_is(parser->previous.place.text, ","))
        parser_expected(parser, "a parameter after the comma");
    if (count == MAX_PARAMETERS && !parser_at(parser, ")"))
        refuse(parser->compiler, parser->token.place, "a macro has at most %d parameters",
               MAX_PARAMETERS);
    parser_expect(parser, ")");
    return (struct spans){arena_copy(parser->compiler->arena, names, count, sizeof *names), count};
}

static void parse_macro(struct parser *parser, struct program *program)
{
    struct macro macro = {.temporal = parser_accept(parser, "temporal")};
    if (!macro.temporal && !parser_accept(parser, "cedar"))
        parser_expected(parser, "`cedar` or `temporal`");
    macro.name = parser_take(parser, TOKEN_NAME, "the macro's name").place;
    VEC_EACH (other, &program->macros)
        if (other->name.source == macro.name.source &&
            span_equal(other->name.text, macro.name.text))
            refuse(parser->compiler, macro.name, "the file defines this macro twice\nrename one");
    if (program->macros.count == MAX_MACROS)
        refuse(parser->compiler, macro.name, "a policy has at most %d macros", MAX_MACROS);
    macro.parameters = parse_parameters(parser);

    parser->macro = &macro;
    macro.body = macro.temporal ? parse_temporal_block(parser) : parse_cedar_block(parser);
    parser->macro = NULL;
    parse_semicolon(parser, "`;`");
    vec_push(&program->macros, macro);
}

void parse_source(struct compiler *compiler, const struct policy_source *source,
                  struct program *program)
{
    struct parser parser = parser_start(compiler, source);
    while (parser.token.kind != TOKEN_END) {
        if (parser_accept(&parser, "def"))
            parse_macro(&parser, program);
        else
            parse_rule(&parser, program);
    }
}

void parse_macro_named(struct compiler *compiler, const struct policy_source *source,
                       struct span name, bool temporal, struct program *program)
{
    const char *start =
        strstr(source->text.data, arena_printf(compiler->arena, "\ndef %s %.*s(",
                                               temporal ? "temporal" : "cedar", SPAN_ARG(name)));
    if (!start)
        return;
    struct parser parser = {compiler, {compiler, source, start, 1}};
    for (const char *at = source->text.data; (at = memchr(at, '\n', start - at)); at++)
        parser.lexer.line++;
    parser_advance(&parser);
    parser_expect(&parser, "def");
    parse_macro(&parser, program);
}

void program_free(struct program *program)
{
    free(program->rules.items);
    free(program->macros.items);
}
