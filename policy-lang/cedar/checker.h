/* What the parts of the type checker share. */
#pragma once

#include "policy-lang/cedar/guard.h"
#include "policy-lang/syntax/syntax.h"

struct checker {
    struct compiler *compiler;
    struct arena types; /* those that it makes */
    struct guards guards;
    const struct schema_action *action;
    const struct type *principal;
    const struct type *resource;
    bool deliberate; /* a literal true or false has been met */
    /* The last `has` that could never be true. */
    const struct node *futile_test;
    const struct type *futile_record;
    struct span futile_name;
};

/* In type_of.c. */

/* The types of conditions whose value the schema settles. */
extern const struct type type_always, type_never;

const struct type *type_of(struct checker *checker, struct node *node);

/* In mismatch.c. What returns a type returns `type_any` once it has refused. */

/* False once there is no point in going on. */
bool checker_spend(struct compiler *compiler, const struct node *node, size_t steps);
/* A type that covers `wanted` and `type`, which is that of `node`. */
const struct type *checker_join(struct checker *checker, const struct node *node,
                                const struct type *type, const struct type *wanted);
/* `advice` is "", or starts with a newline. */
const struct type *checker_mismatch(struct checker *checker, const struct node *node,
                                    const struct type *type, const char *wanted,
                                    const char *advice);
const char *conversion_advice(const struct type *type, const struct type *wanted);
/* For an attribute that `record` lacks. */
void checker_refuse_attribute(struct checker *checker, const struct node *node,
                              const struct type *record);
