#include "tests/policy/notation.h"

#include "policy-lang/cedar/names.h"

struct parser notation_open(struct compiler *compiler, struct span text)
{
    struct policy_source *source = arena_new(compiler->arena, struct policy_source, 1);
    *source = (struct policy_source){"values", {arena_span(compiler->arena, text), text.size}};
    return parser_start(compiler, source);
}

static void *keep(struct parser *parser, const void *items, size_t count, size_t size)
{
    void *kept = arena_allocate(parser->compiler->arena, count, size);
    return count ? memcpy(kept, items, count * size) : kept;
}

static bool list_continues(struct parser *parser, const char *close)
{
    parser_accept(parser, ",");
    return !parser_accept(parser, close) && !parser->compiler->failed;
}

struct value notation_record(struct parser *parser, const char *close)
{
    cleanup_vec VEC(struct field) fields = {0};
    while (list_continues(parser, close)) {
        struct span name = parser_take(parser, TOKEN_NAME, "a name").place.text;
        parser_expect(parser, ":");
        vec_push(&fields, (struct field){name, notation_value(parser)});
    }
    return value_record(keep(parser, fields.items, fields.count, sizeof *fields.items),
                        fields.count);
}

struct value notation_value(struct parser *parser)
{
    if (parser_accept(parser, "null"))
        return (struct value){0};
    if (parser_accept(parser, "{"))
        return notation_record(parser, "}");
    if (parser_accept(parser, "[")) {
        cleanup_vec VEC(struct value) items = {0};
        while (list_continues(parser, "]"))
            vec_push(&items, notation_value(parser));
        return value_set(keep(parser, items.items, items.count, sizeof *items.items), items.count);
    }
    struct node *node =
        parse_common_term(parser, parse_expression) ?: parser_expected(parser, "a value");
    if (node->kind == NODE_FUNCTION)
        resolve_names(parser->compiler, node);
    if (!parser_accept(parser, "."))
        return node->value;
    parser_advance(parser);
    return value_foreign(parser_since(parser, node->place).text);
}

struct value record_from_text(struct arena *arena, const char *pairs)
{
    struct error err;
    struct compiler compiler = {arena, .err = &err};
    struct parser parser = notation_open(&compiler, span_of(arena_printf(arena, "%s}", pairs)));
    struct value record = notation_record(&parser, "}");
    if (compiler.failed) {
        report("%s", err.message);
        abort();
    }
    return record;
}
