/* The syntax tree of policies, Cedar and temporal parts alike, and the state that every pass over
 * it shares. */
#pragma once

#include "common/text/text.h"
#include "policy-lang/policy.h"
#include "policy-lang/schema.h"

enum {
    MAX_NESTING = 100,  /* bounds the stack of every recursive pass */
    MAX_NODES = 500000, /* in a policy, macro expansions included */
    MAX_NAME_BYTES = 256,
    MAX_ANNOTATIONS = 64, /* of one rule or declaration */
};

struct place {
    const struct policy_source *source;
    struct span text;
    const struct node *call; /* the macro call whose expansion put it here, if any */
};

/* The comment on a kind lists its children, and the other members that it uses. */
enum node_kind {
    NODE_LITERAL, /* value */
    NODE_PRINCIPAL,
    NODE_ACTION,
    NODE_RESOURCE,
    NODE_CONTEXT,
    NODE_ATTRIBUTE, /* record; name */
    NODE_SET,       /* items... */
    NODE_RECORD,    /* fields..., sorted */
    NODE_FIELD,     /* value; name */
    NODE_AND,       /* operands... */
    NODE_OR,        /* operands... */
    NODE_NOT,       /* operand */
    NODE_IF,        /* test, then, else */
    NODE_COMPARE,   /* left, right; comparison */
    NODE_ADD,       /* left, right */
    NODE_SUBTRACT,  /* left, right */
    NODE_MULTIPLY,  /* left, right */
    NODE_IN,        /* left, right */
    NODE_HAS,       /* record; path */
    NODE_LIKE,      /* text; glob */
    NODE_IS,        /* entity, [group]; name */
    NODE_FUNCTION,  /* arguments..., a method's receiver first; function */
    NODE_TEMPORAL,  /* condition; formula */

    NODE_FORMERLY,  /* window, condition */
    NODE_PREVIOUS,  /* window, condition */
    NODE_SINCE,     /* window, anchor, what must hold after it */
    NODE_EXISTS,    /* binder, condition */
    NODE_TP,        /* variable */
    NODE_PREDICATE, /* patterns...; value (the action), name (the kind), event */
    NODE_PATTERN,   /* [term]; path, match, glob, attribute */
    NODE_COUNT,     /* binders..., condition */
    NODE_SUM,       /* summand, binders..., condition */
    NODE_BINDER,    /* variable; name (the type) */
    NODE_VARIABLE,  /* name, expansion, slot */
    NODE_WILDCARD,
    NODE_WINDOW, /* value (microseconds) */

    /* Expanding macros removes these. */
    NODE_CALL,      /* arguments...; name, temporal */
    NODE_PARAMETER, /* name, slot (its index) */
    NODE_REFINE,    /* parameter, patterns... */
};

/* As the set of orderings that satisfy it. */
enum comparison {
    LESS = 1,
    EQUAL = 2,
    GREATER = 4,
    LESS_OR_EQUAL = LESS | EQUAL,
    NOT_EQUAL = LESS | GREATER,
    GREATER_OR_EQUAL = GREATER | EQUAL,
};

static inline bool comparison_holds(enum comparison comparison, int order)
{
    return comparison & (order < 0 ? LESS : order > 0 ? GREATER : EQUAL);
}

static inline bool comparison_orders(enum comparison comparison)
{
    return comparison != EQUAL && comparison != NOT_EQUAL;
}

enum match {
    MATCH_EQUAL,
    MATCH_CONTAINS,
    MATCH_LIKE,
};

/* A set of the slots of one formula: its variables, and the values that it takes from the request.
 */
typedef uint64_t slot_set;

struct node {
    enum node_kind kind;
    int height;
    struct place place;
    struct node **children;
    size_t count;
    struct span name;
    slot_set free; /* in a resolved formula, the slots that it uses and does not declare */
    union {
        struct {
            struct value value;
            struct {
                size_t action;
                size_t kind;
            } event;
        };
        struct {
            struct spans path;
            struct spans glob; /* the text between the wildcards */
            enum match match;
            const struct attribute *attribute;
            bool looks_in_open_record;
            bool is_implied; /* see openers.h */
        };
        struct {
            enum comparison comparison;
            const struct function *function;
            bool untyped; /* an operand's type is known only at run time */
        };
        struct {
            const struct node *expansion; /* tells apart the `$name`s of different calls */
            int slot;
        };
        struct formula *formula;
        bool temporal;
    };
};

typedef VEC(struct node *) node_vec;

/* The `event.action` of a predicate on Action::"*". */
#define ANY_ACTION SIZE_MAX

static inline bool predicate_covers(const struct node *predicate, size_t action)
{
    return predicate->event.action == action || predicate->event.action == ANY_ACTION;
}

/* The `event.kind` of the predicate for a partition. */
#define ANY_KIND SIZE_MAX

static inline bool predicate_takes(const struct node *predicate, size_t kind)
{
    return predicate->event.kind == kind || predicate->event.kind == ANY_KIND;
}

/* Only the first error is kept. A pass goes on with placeholders after it, so callers test `failed`
 * between passes and not after every call. */
struct compiler {
    struct arena *arena;
    const struct schema *schema;
    struct error *err;
    bool failed;
    size_t node_count;
    bool standard; /* as in the policy's setting */
    bool lax;      /* the setting says not to validate */
    size_t checking_steps;
};

/* The message's first line comes before the source line, and any others after it. */
void refuse(struct compiler *compiler, struct place place, const char *format, ...) PRINTF_LIKE(3);
/* A line for `refuse` that offers the best suggestion, or else `otherwise`. */
const char *did_you_mean(struct compiler *compiler, const struct suggestion *suggestion,
                         const char *otherwise);
/* `part` of the place, or all of it if `part` was spelt with escapes and so lies elsewhere. */
struct place place_within(struct place place, struct span part);
/* Its text for a message: on one line, and cut short if it is long. */
const char *place_excerpt(struct arena *arena, struct place place);

/* Copies the array of children. */
struct node *node_new(struct compiler *compiler, enum node_kind kind, struct place place,
                      struct node *const *children, size_t count);
#define NODE_OF(compiler, kind, place, ...)                         \
    node_new(compiler, kind, place, (struct node *[]){__VA_ARGS__}, \
             sizeof((struct node *[]){__VA_ARGS__}) / sizeof(struct node *))
/* Call after changing the children. Refuses a tree that has grown too deep. */
void node_measure(struct compiler *compiler, struct node *node);

static inline struct node *node_last(const struct node *node)
{
    return node->children[node->count - 1];
}

/* Whether the pattern is on `record.field`. */
static inline bool pattern_is_on(const struct node *pattern, const char *record, const char *field)
{
    return pattern->path.count == 2 && span_is(pattern->path.items[0], record) &&
           span_is(pattern->path.items[1], field);
}

static inline bool same_variable(const struct node *a, const struct node *b)
{
    return span_equal(a->name, b->name) && a->expansion == b->expansion;
}

/* As it is written, for a kind from NODE_PRINCIPAL to NODE_CONTEXT. NULL for any other. */
const char *request_part_name(enum node_kind kind);

/* The X of `context.input.X`, else nothing. */
struct span node_input_field(const struct node *node);

static inline bool is_past_operator(const struct node *node)
{
    return node->kind == NODE_FORMERLY || node->kind == NODE_PREVIOUS || node->kind == NODE_SINCE;
}

/* Of such an operator. */
static inline int64_t node_window(const struct node *node)
{
    return node->children[0]->value.number;
}

/* As a window is written: "15m". */
const char *window_describe(struct arena *arena, int64_t microseconds);
/* The microseconds in the unit named `s`, `m`, `h` or `d`, else 0. */
int64_t window_unit(struct span name);
