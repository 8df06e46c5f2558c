/* One `temporal { ... }` block, checked and with its variables numbered. */
#pragma once

#include "common/text/digest.h"
#include "policy-lang/syntax/tree.h"

enum {
    MAX_SLOTS = 64,
    MAX_FORMULA_NODES = 1000, /* bounds the stack of a search */
};

/* A thousand years. Whatever the schema allows, a longer window is cut to this, so that nested ones
 * add up within 63 bits. */
#define LONGEST_WINDOW ((int64_t)365250 * 24 * 60 * 60 * MICROSECONDS_PER_SECOND)

/* A variable, or a value of the request such as `context.input.tree`. The condition refers to both
 * as variables, which is what lets a table be indexed by the value that a later request will have.
 */
struct slot {
    const struct type *type; /* declared, or for the request's value, what its uses need */
    struct node *source;     /* the expression that gives the request's value, else NULL */
    struct span spelling;    /* the source, encoded */
    const struct node *declaration;
    bool summed;
    bool written; /* the request's value is named in the policy, and not only by a pin */
};

/* What one use of a value of the request needs of its type. */
struct demand {
    const struct node *term;
    const struct type *wanted; /* or NULL for the type of `peer`, another value of the request */
    const struct node *peer;
    bool any_entity;              /* it may also be an entity of another type than that */
    const struct schema_pin *pin; /* that made the use, if one did */
};

struct formula {
    const struct node *condition;
    const struct slot *slots;
    size_t slot_count;
    slot_set request_slots;
    int64_t horizon;
    uint8_t digest[DIGEST_BYTES]; /* of its meaning: not of its layout or its variables' names */
    /* The predicates on a field whose type is known only at run time, or which may be unknown. */
    const struct node *const *vetted;
    size_t vetted_count;
    const struct demand *demands;
    size_t demand_count;
    /* If pins partition the history, a predicate for the events of the request's own part. */
    const struct node *partition;
    /* As in Dogwood, no value makes it fail: one that is missing or ill-typed equals nothing. */
    bool standard;

    /* Set by plan_formula. */
    const struct step *plan;
    size_t index;
    size_t first_table;
    size_t table_count;
};

static inline slot_set slot_bit(int slot)
{
    return (slot_set)1 << slot;
}

static inline bool is_aggregate(const struct node *node)
{
    return node->kind == NODE_COUNT || node->kind == NODE_SUM;
}

/* The variables of an aggregate's `for`. */
slot_set aggregate_slots(const struct node *aggregate);

/* The most that its nested windows add up to. */
int64_t formula_horizon_of(const struct node *node);

/* `condition` has had its names resolved. */
struct formula *formula_resolve(struct compiler *compiler, struct node *condition);

/* The types of one kind of request that a rule applies to. */
struct request_types {
    const struct schema_action *action;
    const struct type *principal;
    const struct type *resource;
    const struct type *slots[MAX_SLOTS]; /* of those that are `written`, else NULL */
};

void formula_check_request(struct compiler *compiler, const struct formula *formula,
                           const struct request_types *request);
struct rule;
/* What Cedar's validator lets pass and Dogwood's does not, in a policy that has temporal blocks. */
void check_dogwood_rule(struct compiler *compiler, const struct rule *rule);
/* Refuses a term of a type that temporal conditions do not have. */
void require_supported(struct compiler *compiler, const struct node *term, const struct type *type);
void refuse_type(struct compiler *compiler, const struct node *term, const struct type *type,
                 const struct type *wanted);

/* Reading from left to right with `bound` known at first, finds a variable that is used before
 * anything has given it values. Returns NULL if there is none. */
const struct node *first_unbound(const struct formula *formula, const struct node *node,
                                 slot_set bound);
/* Refuses what Dogwood's static rules do: unrestricted variables and parts that monitor nothing. */
void formula_check_safety(struct compiler *compiler, const struct formula *formula);

/* Equal encodings mean equal trees. */
void node_encode(struct buffer *out, const struct node *node);
void formula_set_digest(struct formula *formula);
