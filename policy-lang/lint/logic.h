/* Whether conditions can have given values together, for some request and history. It errs only
 * towards "they can". */
#pragma once

#include "policy-lang/cedar/evaluate.h"
#include "policy-lang/lint/lint.h"

struct claim {
    const struct node *condition;
    bool holds;
    const struct claim *next;
    size_t from; /* of a chain, the first operand that counts */
};

struct logic {
    const struct schema *schema;
    bool has_hierarchies;         /* an entity may be `in` another */
    const struct tool_lore *lore; /* if not NULL, only typical requests are considered */
    int64_t work;                 /* steps left for all questions */
};

/* `action` may be ANY_ACTION. */
bool claims_may_hold(struct logic *logic, size_t action, const struct claim *claims);

/* A request for which some claims hold. It gets its values as they are asked for. */
struct example;
/* The subject's value in it, or NULL if that stays open. Where the claims leave a choice, it is one
 * that few tests name, of that type. */
const struct value *example_value(struct example *example, const struct node *subject,
                                  enum value_type type);

/* Too many claims to try together, of which few concern any one request. */
struct objections {
    /* Those that the example's values do not make true. They live in the arena. */
    const struct claim *(*raise)(const struct objections *objections, struct example *example,
                                 struct arena *arena, int64_t *work);
};

/* A short search, which errs the other way: if it finds an example that meets every objection,
 * claims_may_hold would be true of them all. */
bool claims_have_example(struct logic *logic, size_t action, const struct claim *claims,
                         const struct objections *objections);
