/* A source that parses, as its tokens, each with what it does for the layout. */
#pragma once

#include "policy-lang/syntax/lexer.h"

enum role {
    ROLE_PLAIN,
    ROLE_KEYWORD,   /* a name that an operand follows */
    ROLE_OPERATOR,  /* binary, and tighter than those below */
    ROLE_PREFIX,    /* `!`, `@` or a sign */
    ROLE_SEPARATOR, /* a comma between items */
    ROLE_OR,
    ROLE_AND,
    ROLE_SINCE,
    ROLE_IF,
    ROLE_THEN,
    ROLE_ELSE,
    ROLE_BINDING, /* the `.` of `exists`, or `where`: what follows runs as far as it can */
    ROLE_CLOSE,

    /* Opening brackets. */
    ROLE_BLOCK,
    ROLE_PARENTHESES,
    ROLE_LIST, /* a set, an index, arguments or parameters */
    ROLE_SCOPE,
    ROLE_RECORD,
    ROLE_PATTERNS,
};

struct word {
    enum token_kind kind;
    enum role role;
    struct span text;
    struct span gap; /* the white space and comments before it */
    bool commented;  /* in the gap */
    bool spaced;     /* from the word before, if they share a line */
    bool temporal;
    size_t partner; /* of a bracket; for any other word, itself */
    /* Its columns, were the whole source one line. A comment or a line end is wider than a line. */
    size_t left, right;
};

/* The last is of kind TOKEN_END. */
typedef VEC(struct word) word_vec;

enum {
    LINE_COLUMNS = 100
};

word_vec words_read(struct compiler *compiler, const struct policy_source *source);

struct comment {
    struct span text; /* without white space at its end; empty if there was none left */
    size_t line_ends; /* before it */
};

/* Takes the next comment from a gap. */
struct comment gap_next(struct span *gap);
