/* A full account of a decision, for a person: the rules that had a part in it, the value of each of
 * their conditions, and the past events behind those. */
#pragma once

#include "policy-lang/policy.h"

enum {
    MOST_EVIDENCE = 10, /* of the events behind one count or sum, the latest are given */
    NEAREST_PERMITS = 3,
};

/* A past event that a condition's value rests on. */
struct evidence {
    int64_t request;
    int64_t position; /* or 0 if only the action is known */
};

enum finding_value {
    FOUND_FALSE,
    FOUND_TRUE,
    FOUND_FAULT,
    NOT_EVALUATED, /* an earlier condition settles the rule, and this one can't be told */
};

struct operand {
    const char *text;
    const char *value;
};

/* A condition. Its texts are one line each, and safe for a terminal. */
struct finding {
    const char *clause; /* "scope", "when" or "unless" at the top of a rule, else "" */
    const char *text;
    enum finding_value value; /* for an `unless`, of what is in its braces */
    const char *reason;       /* what failed or what the past shows, else "" */
    int64_t cause;            /* these two are as in a policy_decision */
    struct span cause_words;
    struct operand *operands;
    size_t operand_count;
    struct evidence *evidence; /* oldest first */
    size_t evidence_count;
    bool more_evidence;
    struct finding *parts;
    size_t part_count;
};

enum rule_role {
    RULE_DECIDED,
    RULE_PASSED,  /* a forbid that looked at the past, and did not hold */
    RULE_NEAREST, /* a permit that did not hold, where none did */
};

struct rule_account {
    const struct policy_rule *rule;
    enum rule_role role;
    struct finding finding; /* its parts are the scope and the clauses */
};

struct account {
    struct rule_account *rules;
    size_t count;
    bool lacks_opener; /* so a longer memory of gates could tell more */
};

/* Has a new monitor keep what last opened each gate for `age`, even if its window is shorter, so
 * that an account can say when a gate lapsed. No verdict changes. Returns, for each formula,
 * whether it has a gate. */
const bool *monitor_remember_gates(struct monitor *monitor, int64_t age, struct arena *arena);

/* Straight after monitor_decide. The monitor need only have seen what the formulas that
 * policy_formulas_reached gives look back for. The result lives in `arena`. */
struct account monitor_account(struct monitor *monitor, const struct policy_event *request,
                               const struct policy_decision *decision, struct arena *arena);
