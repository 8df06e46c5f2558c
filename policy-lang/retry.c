/* Finds when a refused request would pass, by deciding it again at imagined later times. */
#include <sys/param.h>

#include "policy-lang/compiled.h"

struct prober {
    struct inquiry inquiry;
    const struct action_index *action;
    const struct rule *refuser;
    bool permitted_anyway; /* by a rule that time does not affect */
};

static struct event retry_of(struct arena *arena, const struct event *refused, int64_t wait)
{
    struct event retry = *refused;
    retry.position += 2; /* the refusal comes between */
    retry.time += wait;
    retry.fields = value_with_field(arena, retry.fields, SPAN("requestId"), value_string(SPAN("")));
    struct value system = value_field(retry.context, SPAN("system"));
    struct value now = value_field(system, SPAN("now"));
    if (now.type == VALUE_DATETIME && !__builtin_add_overflow(now.number, wait / 1000, &now.number))
        retry.context = value_with_field(arena, retry.context, SPAN("system"),
                                         value_with_field(arena, system, SPAN("now"), now));
    return retry;
}

/* Whether the rule does its part in denying or allowing. */
static bool takes_effect(struct evaluation *evaluation, const struct rule *rule)
{
    bool holds = evaluate_condition(evaluation, rule->condition);
    return take_pointer(&evaluation->fault) ? rule->about.forbid : holds;
}

static bool rules_allow(struct prober *prober)
{
    struct evaluation *evaluation = &prober->inquiry.evaluation;
    if (prober->refuser && takes_effect(evaluation, prober->refuser))
        return false;
    bool permitted = prober->permitted_anyway;
    VEC_EACH (item, &prober->action->rules) {
        const struct rule *rule = *item;
        if (!rule->patience || rule == prober->refuser || (permitted && !rule->about.forbid) ||
            !takes_effect(evaluation, rule))
            continue;
        if (rule->about.forbid)
            return false;
        permitted = true;
    }
    return permitted;
}

static bool passes_after(struct prober *prober, int64_t wait)
{
    struct evaluation *evaluation = &prober->inquiry.evaluation;
    struct event retry = retry_of(evaluation->arena, prober->inquiry.refused, wait);
    evaluation->event = &retry;
    bool passes = rules_allow(prober);
    evaluation->event = prober->inquiry.refused;
    return passes && evaluation->work >= 0;
}

/* Twice as long, unless some rule's windows have just emptied before that. */
static int64_t next_wait(const struct action_index *action, int64_t wait)
{
    int64_t next = 2 * wait;
    VEC_EACH (rule, &action->rules)
        if ((*rule)->patience > wait)
            next = MIN(next, (*rule)->patience);
    return next;
}

/* Waiting can close a gate as well as refill a budget, so the search doubles the wait until it
 * passes, and only then bisects. It can miss a brief opening, but never names a time that fails. */
int64_t find_retry_time(struct monitor *monitor, const struct event *request,
                        const struct rule *refuser)
{
    cleanup_arena struct arena arena = {0};
    struct prober prober = {inquiry_start(monitor, request, &arena),
                            &monitor->policy->actions[request->action], refuser};
    prober.inquiry.refused = request;
    int64_t longest = 0;
    VEC_EACH (rule, &prober.action->rules) {
        longest = MAX(longest, (*rule)->patience);
        if (!(*rule)->patience && !(*rule)->about.forbid && !prober.permitted_anyway)
            prober.permitted_anyway = takes_effect(&prober.inquiry.evaluation, *rule);
    }

    int64_t too_soon = 0, enough = MIN(MICROSECONDS, longest);
    while (!passes_after(&prober, enough)) {
        if (enough == longest || prober.inquiry.evaluation.work < 0)
            return 0;
        too_soon = enough;
        enough = next_wait(prober.action, enough);
    }
    while (enough - too_soon > 1) {
        int64_t middle = too_soon + (enough - too_soon) / 2;
        *(passes_after(&prober, middle) ? &enough : &too_soon) = middle;
    }
    return enough;
}
