/* Finds when a refused request would pass, by deciding it again at imagined later times. */
#include <sys/param.h>

#include "policy-lang/compiled.h"

enum {
    STEPS_PER_RETRY = 64 /* for making the imagined request */
};

struct prober {
    struct inquiry inquiry;
    struct rule_list rules; /* that may concern the request, and that time affects */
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
    return take_pointer(&evaluation->fault) ? rule->about.forbid
                                            : holds && !rule_is_waived(rule, evaluation->event);
}

static bool rules_allow(struct prober *prober)
{
    struct evaluation *evaluation = &prober->inquiry.evaluation;
    if (prober->refuser && takes_effect(evaluation, prober->refuser))
        return false;
    bool permitted = prober->permitted_anyway;
    VEC_EACH (item, &prober->rules) {
        const struct rule *rule = *item;
        if (rule == prober->refuser || (permitted && !rule->about.forbid) ||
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
    if (!evaluation_spend(evaluation, STEPS_PER_RETRY + prober->rules.count))
        return false;
    struct event retry = retry_of(evaluation->arena, prober->inquiry.refused, wait);
    evaluation->event = &retry;
    bool passes = rules_allow(prober);
    evaluation->event = prober->inquiry.refused;
    return passes && evaluation->work >= 0;
}

/* Twice as long, unless some rule's windows have just emptied before that. */
static int64_t next_wait(const struct rule_list *rules, int64_t wait)
{
    int64_t next = 2 * wait;
    VEC_EACH (rule, rules)
        if ((*rule)->patience > wait)
            next = MIN(next, (*rule)->patience);
    return next;
}

/* Returns the longest wait that matters. */
static int64_t choose_rules(struct prober *prober)
{
    struct inquiry *inquiry = &prober->inquiry;
    struct lookup lookup = lookup_start(inquiry->monitor, &inquiry->evaluation);
    struct rule_list all = find_rules(inquiry->monitor->policy, &lookup);
    const struct evaluation *evaluation = &inquiry->evaluation;
    prober->permitted_anyway |= evaluation->schema->actions[evaluation->event->action].on_file;
    int64_t longest = 0;
    VEC_EACH (rule, &all)
        longest = MAX(longest, (*rule)->patience);
    prober->rules = (struct rule_list){all.items};
    for (size_t i = 0; longest && i < all.count; i++) {
        const struct rule *rule = all.items[i];
        if (rule->patience)
            prober->rules.items[prober->rules.count++] = rule;
        else if (!rule->about.forbid && !prober->permitted_anyway)
            prober->permitted_anyway = takes_effect(&inquiry->evaluation, rule);
    }
    return longest;
}

/* Waiting can close a gate as well as refill a budget, so the search doubles the wait until it
 * passes, and only then bisects. It can miss a brief opening, but never names a time that fails. */
static int64_t search_waits(struct prober *prober, int64_t longest)
{
    int64_t too_soon = 0, enough = MIN(MICROSECONDS_PER_SECOND, longest);
    while (!passes_after(prober, enough)) {
        if (enough == longest || prober->inquiry.evaluation.work < 0)
            return 0;
        too_soon = enough;
        enough = next_wait(&prober->rules, enough);
    }
    while (enough - too_soon > 1) {
        int64_t middle = too_soon + (enough - too_soon) / 2;
        *(passes_after(prober, middle) ? &enough : &too_soon) = middle;
    }
    return enough;
}

/* A rule for some other request may fail by then, as when a sum with the time overflows. */
static bool confirm(struct prober *prober, int64_t wait)
{
    struct evaluation *evaluation = &prober->inquiry.evaluation;
    struct event retry = retry_of(evaluation->arena, prober->inquiry.refused, wait);
    evaluation->event = &retry;
    choose_rules(prober);
    return passes_after(prober, wait);
}

int64_t find_retry_time(struct inquiry *inquiry, const struct rule *refuser)
{
    cleanup_arena struct arena arena = {0};
    const struct event *request = inquiry->evaluation.event;
    struct prober prober = {inquiry_start(inquiry->monitor, request, &arena), .refuser = refuser};
    prober.inquiry.evaluation.work = inquiry->evaluation.work;
    prober.inquiry.refused = request;
    prober.inquiry.unobserved = inquiry->unobserved;
    int64_t longest = choose_rules(&prober), wait = longest ? search_waits(&prober, longest) : 0;
    if (wait && !confirm(&prober, wait))
        wait = 0;
    inquiry->evaluation.work = prober.inquiry.evaluation.work;
    return wait;
}
