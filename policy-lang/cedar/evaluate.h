/* The value of a Cedar expression for one request. Types are checked again here, so a request that
 * does not fit the schema is a fault and nothing worse. */
#pragma once

#include "policy-lang/entities.h"
#include "policy-lang/syntax/tree.h"

enum {
    /* Steps in deciding a request, in explaining that, and in recording an event. Each kind of
     * work is charged so that a step takes about as long as comparing two short strings. */
    WORK_LIMIT = 4000000,
    BYTES_PER_STEP = 256,
};

struct evaluation {
    const struct schema *schema;
    const struct event *event;
    struct arena *arena;
    int64_t work;      /* steps left; negative once they have run out */
    const char *fault; /* why it failed, or NULL. Values mean nothing while it is set. */
    bool (*temporal)(struct evaluation *evaluation, const struct formula *formula);
    const char *unknown; /* equals `fault` if that is only for want of an unknown value */
    struct ancestry ancestry;
    struct known_cells *known_cells; /* see search_cell */
};

/* Keeps only the first fault. */
void evaluation_fail(struct evaluation *evaluation, const char *format, ...) PRINTF_LIKE(2);
/* For a `value` of `what` that is absent, or is not of the type `wanted`. */
void evaluation_reject(struct evaluation *evaluation, const char *what, const struct value *value,
                       const char *wanted);
/* For a field that `may_be_unknown`, and is. */
void evaluation_lack(struct evaluation *evaluation, struct span field);

/* Returns false if the evaluation has failed, now or before. */
static inline bool evaluation_spend(struct evaluation *evaluation, size_t steps)
{
    if ((evaluation->work -= (int64_t)steps) < 0)
        evaluation_fail(evaluation, "it takes more than %d steps", WORK_LIMIT);
    return !evaluation->fault;
}

/* Roughly what it costs to read all of `value`. */
size_t value_steps(const struct value *value);
/* Enough to digest all of `value` and search it a few times: 4 steps a byte, and 32 a member. */
int64_t work_for_size(const struct value *value);

struct value evaluate(struct evaluation *evaluation, const struct node *node);
/* Fails unless the value is of that type. VALUE_ABSENT stands for any. */
struct value evaluate_as(struct evaluation *evaluation, const struct node *node,
                         enum value_type type);
/* False on a fault. */
bool evaluate_condition(struct evaluation *evaluation, const struct node *node);

/* value_has_lookalike, with the work charged. */
bool evaluation_finds_lookalike(struct evaluation *evaluation, struct value record,
                                struct span name);
