/* The engine over any schema. policy.h is this with the built-in one. */
#pragma once

#include "policy-lang/policy.h"
#include "policy-lang/schema.h"

extern const struct schema builtin_schema;

enum validation {
    VALIDATE,
    /* As Cedar's authoriser and Dogwood's replay take policies: what is ill-typed or undeclared
     * loads, and fails if it is evaluated. */
    DO_NOT_VALIDATE,
};

/* What a policy is loaded against. */
struct policy_setting {
    const struct schema *schema;         /* it must outlive the policy */
    const struct literal_check *check;   /* or NULL */
    const struct policy_source *library; /* macros in place of the bundled ones, or NULL */
    enum validation validation;
    /* The policy is another engine's, so it means just what the standards say. In particular, a
     * `forbid` that fails to evaluate is skipped. */
    bool standard;
};

struct policy *policy_load_for(const struct policy_setting *setting,
                               const struct policy_source *sources, size_t count,
                               struct error *err);

/* Has it skip a `forbid` that fails to evaluate, as it does anyway for a `standard` policy. A
 * decision that runs out of steps still denies. */
void monitor_skip_failures(struct monitor *monitor);
/* Has it leave out a denial's `reason` and `retry_after`, which can cost more than the verdict. */
void monitor_skip_reasons(struct monitor *monitor);

/* If not, the event's `fields` may be left absent. */
bool monitor_listens(const struct monitor *monitor, size_t action, size_t kind);
/* Returns the steps that it took. */
int64_t monitor_observe_event(struct monitor *monitor, const struct event *event);
struct policy_decision monitor_decide_event(struct monitor *monitor, const struct event *request,
                                            struct arena *arena);
struct policy_decision monitor_foresee_event(struct monitor *monitor, const struct event *request,
                                             struct arena *arena);
/* `consent` is the kind of event that followed the first request. */
bool monitor_still_allows_event(struct monitor *monitor, struct event request, size_t consent,
                                struct arena *arena);
bool policy_may_allow_for(const struct policy *policy, const struct event *partial,
                          struct arena *arena);
bool policy_looks_back_for(const struct policy *policy, const struct event *request,
                           struct arena *arena);
