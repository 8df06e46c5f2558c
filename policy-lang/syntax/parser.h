/* What the parsers of rules, Cedar expressions and temporal conditions share. After an error every
 * token is TOKEN_END, so loops stop, and functions return placeholder nodes, never NULL. */
#pragma once

#include "policy-lang/syntax/lexer.h"
#include "policy-lang/syntax/syntax.h"

struct parser {
    struct compiler *compiler;
    struct lexer lexer;
    struct token token;
    struct token previous;
    int depth;
    const struct macro *macro; /* whose body this is, if any */
    bool temporal;             /* inside a temporal condition */
    bool in_schema;            /* so advice about policies would mislead */
    bool in_scope;             /* of a rule, where a template has its slots */
};

struct parser parser_start(struct compiler *compiler, const struct policy_source *source);
struct token parser_advance(struct parser *parser);
/* The token after the current one. */
struct token parser_peek(const struct parser *parser);
/* Refuses the current token. Returns a placeholder. */
struct node *parser_expected(struct parser *parser, const char *what);
void parser_expect(struct parser *parser, const char *text);
struct token parser_take(struct parser *parser, enum token_kind kind, const char *what);
/* From `start` to the end of the last token taken. */
struct place parser_since(const struct parser *parser, struct place start);

/* A node whose text runs from `start` to the last token taken. */
struct node *parser_node(struct parser *parser, enum node_kind kind, struct place start,
                         const node_vec *children);
#define PARSED(parser, kind, start, ...) \
    NODE_OF((parser)->compiler, kind, parser_since(parser, start), __VA_ARGS__)

static inline bool parser_at(const struct parser *parser, const char *text)
{
    return span_is(parser->token.place.text, text);
}

static inline bool parser_accept(struct parser *parser, const char *text)
{
    if (!parser_at(parser, text))
        return false;
    parser_advance(parser);
    return true;
}

typedef struct node *parse_function(struct parser *parser);

/* False, having refused, if the parser is already MAX_NESTING deep. */
bool parser_has_room(struct parser *parser);
/* Runs `parse` one level deeper, within MAX_NESTING. */
struct node *parse_nested(struct parser *parser, parse_function *parse);
/* Items separated by commas, up to and including `close`. */
void parse_list(struct parser *parser, parse_function *item, const char *close, node_vec *items);
/* The same, as the children of a new node that began at `start`. */
struct node *parse_children(struct parser *parser, enum node_kind kind, struct place start,
                            parse_function *item, const char *close);
/* Operands separated by `symbol`: one alone, or else a `kind` of them all. */
struct node *parse_chain(struct parser *parser, enum node_kind kind, const char *symbol,
                         parse_function *operand);
/* Any number of `!` before an operand. */
struct node *parse_negations(struct parser *parser, parse_function *operand);
/* `left`, compared with an operand if a comparison comes next. */
struct node *parse_comparison(struct parser *parser, struct node *left, parse_function *operand);
bool is_reserved_word(struct span name);
/* Whether to accept what Dogwood's grammar has and Cedar's lacks. A file named *.cedar is Cedar's.
 */
bool parser_is_lenient(const struct parser *parser);
/* A name that is part of a type, or names a field. The standard reserves some words. */
struct token parse_unreserved(struct parser *parser, const char *what);
/* A name with its namespaces: A::B. */
struct span parse_type_name(struct parser *parser);
/* Names separated by dots. */
struct spans parse_path(struct parser *parser);
struct spans parse_glob(struct parser *parser);
/* What both languages spell alike: literals, sets, entities, macro parameters and calls, and the
 * parts of the request. Returns NULL, having taken nothing, at anything else. */
struct node *parse_common_term(struct parser *parser, parse_function *item);
/* The attribute whose name comes next. */
struct node *parse_attribute(struct parser *parser, struct node *record);

struct node *parse_expression(struct parser *parser);
/* From its opening brace. */
struct node *parse_temporal_block(struct parser *parser);
