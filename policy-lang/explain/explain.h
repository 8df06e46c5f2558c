/* Says in plain words why a temporal condition has the value that it has. */
#pragma once

#include "policy-lang/compiled.h"
#include "policy-lang/explain/account.h"

/* Set the first two members, and free `text` and `evidence`. */
struct explanation {
    bool refusing; /* the value counts against the request */
    bool gathers;  /* evidence is wanted */
    struct buffer text;
    int64_t cause; /* as in a policy_decision */
    size_t cause_start;
    size_t cause_end;
    VEC(struct evidence) evidence;
    bool more_evidence; /* was left out */
    bool lacks_opener;  /* of a gate, as far back as the monitor remembers */
};

void explanation_free(struct explanation *explanation);
#define cleanup_explanation CLEANUP(explanation_free)

/* Only temporal blocks have anything to say. What is said is void if the evaluation fails. */
void explain_expression(struct inquiry *inquiry, const struct node *node,
                        struct explanation *explanation);
/* The same for one of the steps of the formula's plan. Returns whether it holds. `refusing` is read
 * as for a step that does. */
bool explain_conjunct(struct inquiry *inquiry, const struct formula *formula,
                      const struct step *step, struct explanation *explanation);
