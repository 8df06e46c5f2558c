/* A policy's budgets, for a chart: each count or sum that a rule compares with a number. They are
 * read from a monitor by the code that decides. */
#pragma once

#include "policy-lang/policy.h"

struct gauge {
    const struct policy_rule *rule;
    const char *text; /* the condition, on one line */
    bool is_sum;
    bool has_key; /* it depends on the request, as a budget for each agent does */
    int64_t window;
    int64_t limit;
    size_t formula;

    const struct step *step;
    int side;
};

struct gauges {
    struct gauge *items;
    size_t count;
};

/* In the order of their rules. They last as long as both `policy` and `arena`. */
struct gauges policy_gauges(const struct policy *policy, struct arena *arena);

/* What a gauge takes from a request. */
struct gauge_key {
    struct span cells; /* keys with the same bytes are one */
    const char *text;  /* as in: context.input.host = "a.test" */
};

/* False if the request lacks a value for it. The result lives in `arena`. */
bool gauge_key_of(const struct policy *policy, const struct gauge *gauge,
                  const struct policy_event *request, struct gauge_key *key, struct arena *arena);

/* What it stands at, at a time no earlier than the monitor's latest event. False if that cannot be
 * told. */
bool gauge_read(struct monitor *monitor, const struct gauge *gauge, struct span cells, int64_t time,
                int64_t *value);
