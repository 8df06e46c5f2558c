#include "policy-lang/schemas/declarations.h"

struct references *references_new(struct arena *arena, const reference_vec *items)
{
    struct references *references = arena_new(arena, struct references, 1);
    *references = (struct references){keep_items(arena, items), items->count};
    return references;
}

struct value enumeration_of(struct parser *parser, struct place place, const struct references *ids)
{
    if (!ids->count)
        refuse(parser->compiler, place, "this lists no id\nlist at least one, or leave out `enum`");
    struct value *items = arena_new(parser->compiler->arena, struct value, ids->count);
    for (size_t i = 0; i < ids->count; i++)
        items[i] = value_string(ids->items[i].id);
    return value_set(items, ids->count);
}

void check_identifier(struct parser *parser, struct place place, struct span name)
{
    if (is_reserved_word(name) && !span_is(name, "__cedar"))
        refuse(parser->compiler, place,
               "`%.*s` is a reserved word\nchoose another name; that of an attribute or an action "
               "can go in quotes",
               SPAN_ARG(name));
}

void declare(struct parser *parser, declaration_vec *all, const struct declaration *declaration)
{
    if (all->count < MAX_DECLARATIONS)
        vec_push(all, *declaration);
    else
        refuse(parser->compiler, declaration->place, "a schema declares at most %d names",
               MAX_DECLARATIONS);
}

bool more_in_braces(struct parser *parser)
{
    if (parser_accept(parser, ","))
        return !parser_accept(parser, "}");
    if (!parser_accept(parser, "}"))
        parser_expected(parser, "`,` or `}`");
    return false;
}
