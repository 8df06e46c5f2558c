/* The insides of a policy and of a monitor. */
#pragma once

#include "policy-lang/engine.h"
#include "policy-lang/index/footprint.h"
#include "policy-lang/index/index.h"
#include "policy-lang/syntax/syntax.h"
#include "policy-lang/temporal/search.h"

struct keyed_formula {
    struct formula *formula;
    struct span key;
};

/* What concerns one of the schema's actions. */
struct action_index {
    VEC(const struct rule *) rules; /* that can apply to it */
    uint8_t *rule_bits;             /* the same, as a bit for each of the policy's rules */
    bool *heard;                    /* for each kind of event, whether some table may record it */
    const struct rule *first_naming;
    struct file_patterns paths; /* of an action on files: those that the rules mention */
};

/* Each is made when it is first wanted, since most sessions come to few. */
struct footprints {
    struct arena *arena;
    struct footprint *of_rules;
    struct footprint *of_tables;
};

struct policy {
    struct arena arena;
    const struct schema *schema;
    bool standard; /* as in its setting */
    bool asks;     /* some rule is `@ask` */
    struct program program;
    VEC(struct keyed_formula) formulas; /* no two alike; rules share them */
    table_plan_vec tables;
    struct action_index *actions;
    const struct index *rule_index;
    const struct index *table_index;
    struct footprints *footprints; /* or NULL if the policy is small */
};

static inline bool rule_applies(const struct policy *policy, size_t number, size_t action)
{
    return policy->actions[action].rule_bits[number / 8] >> number % 8 & 1;
}

struct trouble {
    bool listed;
    int64_t until;
};

struct monitor {
    const struct policy *policy;
    struct table *tables;
    struct moment *restored; /* for each formula, the last event that its checkpoint had seen */
    struct moment last;
    struct moment last_restored; /* the latest of `restored` */
    int64_t next_sweep;
    size_t unswept; /* the tables that the current sweep has yet to visit */
    /* The formulas that could not record some event, and when that stops mattering to each. */
    VEC(size_t) troubled;
    struct trouble *troubles;
    bool skips_failures;
    bool skips_reasons;
};

/* The evaluation of rules for one request. */
struct inquiry {
    struct evaluation evaluation; /* first, so that its `temporal` can find the rest */
    struct monitor *monitor;
    /* If not NULL, the request is an imagined retry of this one, which was refused. */
    const struct event *refused;
    bool unobserved; /* the monitor has not seen the request, nor what was `refused` */
};

/* Whether a person has overridden the rule for this request. That excuses no failure. */
bool rule_is_waived(const struct rule *rule, const struct event *request);

struct inquiry inquiry_start(struct monitor *monitor, const struct event *request,
                             struct arena *arena);

/* Between these, the formula's tables have the events that the inquiry imagines. */
void inquiry_begin_trial(struct inquiry *inquiry, const struct formula *formula);
void inquiry_end_trial(struct inquiry *inquiry, const struct formula *formula);

/* The last step of loading. */
void policy_build_indexes(struct policy *policy);

struct rule_list {
    const struct rule **items;
    size_t count;
};

/* A lookup for the evaluation's request, given all that the monitor knows of the past. */
struct lookup lookup_start(const struct monitor *monitor, struct evaluation *evaluation);
/* The rules that need evaluating, in order. Any other is false for the request, and can't fail. */
struct rule_list find_rules(const struct policy *policy, struct lookup *lookup);

/* Starts to bring the tables that a lookup has found into the cache. */
void fetch_tables(const struct policy *policy, const struct lookup *lookup);

/* Sets the decision's reason and cause, to say why the rule's condition has the value that refuses.
 * Only temporal blocks have anything to say. */
void explain_rule(struct inquiry *inquiry, const struct rule *rule,
                  struct policy_decision *decision);

/* Microseconds until the same request would be allowed if nothing else happened, or 0 if no such
 * time is found. `refuser` is a forbid that held, if any did. */
int64_t find_retry_time(struct inquiry *inquiry, const struct rule *refuser);

/* With its temporal blocks, and whatever the request lacks, left open. */
bool condition_may_hold(struct evaluation *evaluation, const struct node *condition);
/* Whether that leaves the probe open. */
bool probe_is_open(const struct evaluation *evaluation, const struct probe *probe);

/* A request in the built-in schema's terms. False if it is none. The result lives in `arena`. */
bool request_in_schema(const struct policy_event *request, struct event *event,
                       struct arena *arena);
/* Whether it could depend on that field of the `input` of a request for the action. */
bool expression_reads_input(const struct node *node, size_t action, const char *field);
