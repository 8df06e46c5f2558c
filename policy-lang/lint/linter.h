/* What the checks share. */
#pragma once

#include "policy-lang/compiled.h"
#include "policy-lang/lint/logic.h"

struct linter {
    const struct policy *policy;
    const struct tool_lore *lore;
    const struct rule *rule; /* the one being checked */
    struct logic logic;
    struct arena *arena;
    struct findings findings;
    const struct index *plain_permits; /* once it is needed */
};

/* The message is laid out as by `refuse`. Returns the finding, which may be a repeat's scratch. */
struct finding *add_finding(struct linter *linter, const char *kind, struct place place,
                            const char *format, ...) PRINTF_LIKE(4);

/* Whether the rule that is being checked can hold for the action. */
bool rule_may_apply(struct linter *linter, size_t action);

/* In permits.c. */
void check_permit(struct linter *linter);
/* In patterns.c. `eases` is whether a true value helps a request to pass. */
void check_temporal(struct linter *linter, const struct node *block, bool eases);
/* In literals.c. For a term that is compared with a `field` of an input or output, or looked for in
 * one. `program` is the literal that the same condition asks of `program`, or NULL. */
void check_literal(struct linter *linter, size_t action, const struct node *program,
                   struct span field, const struct node *literal);
/* The same for a `like`, in an expression or an event pattern. */
void check_glob(struct linter *linter, struct span field, const struct node *like);
