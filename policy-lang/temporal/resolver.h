/* What the parts of formula_resolve share. Without validation, what is ill-typed or undeclared
 * loads, and matches nothing. */
#pragma once

#include "policy-lang/temporal/formula.h"

struct resolver {
    struct compiler *compiler;
    struct formula *formula;
    struct slot slots[MAX_SLOTS];
    slot_set in_scope;
    size_t node_count;
    node_vec vetted;
    VEC(struct demand) demands;
    slot_set maybe_not_long;
};

static inline bool validates(const struct resolver *resolver)
{
    return !resolver->compiler->lax;
}

static inline bool is_of_request(const struct resolver *resolver, const struct node *term)
{
    return term->kind == NODE_VARIABLE && term->free & resolver->formula->request_slots;
}

static inline bool is_declared(const struct resolver *resolver, const struct node *term)
{
    return term->kind == NODE_VARIABLE && term->free && !is_of_request(resolver, term);
}

/* term.c */

void resolver_count(struct resolver *resolver, const struct node *node);
void resolver_add_slot(struct resolver *resolver, struct node *node, struct slot slot);
slot_set resolver_declare(struct resolver *resolver, const struct node *binder);
/* Turns the term into a variable. The type checker later holds it to its slot's type. */
const struct type *resolve_request_term(struct resolver *resolver, struct node *node);
/* A literal with which every comparison is false. */
struct node *no_value(struct compiler *compiler, struct place place);
struct node *compare_nodes(struct compiler *compiler, struct node *left, enum comparison comparison,
                           struct node *right);
/* Holds the term, whose type is `type`, to the one that its place wants. */
void resolver_require(struct resolver *resolver, const struct node *term, const struct type *type,
                      const struct type *wanted);
const struct type *resolve_term(struct resolver *resolver, struct node *node);

/* predicate.c */

void resolve_event(struct resolver *resolver, struct node *predicate);
/* Confines the condition to the events of the request's own partition, if pins make one. */
void apply_partition(struct resolver *resolver, struct node *condition);
