/* What verdicts rely on, for a reader that has only some of the past, or doubts some of it. */
#pragma once

#include "policy-lang/policy.h"

enum {
    EVERY_KIND = -1
};

/* Events that a formula may take note of. No others affect it. */
struct lookback {
    size_t formula;
    const struct policy_rule *rule; /* the first that has the formula */
    int64_t horizon;
    const char *action; /* or NULL for any */
    int kind;           /* an event_kind, or EVERY_KIND */
    struct value input; /* a record of strings that their `input` has */
    bool reads_output;
    /* For one request, it is enough to go back this far, and then on to the requests of the
     * outcomes met so far. */
    int64_t near_horizon;
};

struct lookbacks {
    struct lookback *items;
    size_t count;
};

/* Those of all the policy's formulas. */
struct lookbacks policy_lookbacks(const struct policy *policy, struct arena *arena);
bool lookback_covers(const struct lookback *lookback, struct span action, enum event_kind kind);
bool lookback_matches(const struct lookback *lookback, const struct policy_event *event);
/* As policy_reads_input for one formula's patterns, or with no `field`, as policy_reads_output. */
bool policy_formula_reads(const struct policy *policy, size_t formula, const char *action,
                          const char *field);

/* For each formula, whether deciding the request could come to it, whatever the past. */
const bool *policy_formulas_reached(const struct policy *policy, const struct policy_event *request,
                                    struct arena *arena);

struct doubts {
    const bool *formulas;      /* for each, whether its value can't be relied on */
    const char *const *fields; /* of the request's `input`; a NULL ends them */
    bool needs_no_permit;
};

/* A rule's use of something doubtful. */
struct reliance {
    const struct policy_rule *rule;
    const char *field; /* one of the doubts' own, or NULL for: */
    size_t formula;
};

struct reliances {
    struct reliance *items;
    size_t count;
};

/* Straight after monitor_decide: the doubts that could turn the verdict. */
struct reliances monitor_reliances(struct monitor *monitor, const struct policy_event *request,
                                   const struct doubts *doubts, struct arena *arena);
