/* From source text to rules whose macros are expanded. */
#pragma once

#include "policy-lang/syntax/tree.h"

struct rule {
    struct policy_rule about;
    struct place place;     /* of its @id if it has one, else of its effect */
    struct node *condition; /* the scope and every clause, as one conjunction */
    int64_t patience;       /* waiting longer than this many microseconds cannot change its value */
    size_t scope_count;     /* how many of the first conjuncts are the scope */
    struct place slot;      /* of a template, which never applies: its first slot. Else zeroes. */
    bool impossible;        /* validation found that it holds for no request */
};

struct macro {
    struct place name;
    bool temporal;
    struct spans parameters;
    struct node *body;
};

struct program {
    VEC(struct rule) rules;
    VEC(struct macro) macros;
};

void program_free(struct program *program);

/* A copy in the compiler's arena that is fit to parse. Refuses a source that is too large. */
const struct policy_source *source_keep(struct compiler *compiler,
                                        const struct policy_source *source);

/* Appends to `program`. The source must outlive it, and a NUL must follow the text. */
void parse_source(struct compiler *compiler, const struct policy_source *source,
                  struct program *program);
/* Adds that one macro, if its definition starts a line. The source must be known to be sound. */
void parse_macro_named(struct compiler *compiler, const struct policy_source *source,
                       struct span name, bool temporal, struct program *program);

struct macro_library {
    const struct policy_source *text; /* any rules in it are ignored */
    bool bundled; /* only those that are called are parsed, and the standard has only four */
};

/* A call means the macro of its own file, else of another, else of `library`. */
void expand_macros(struct compiler *compiler, struct program *program,
                   struct macro_library library);
