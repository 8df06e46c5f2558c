/* Judges a further round of a request, without holding its first round against it. */
#include <sys/param.h>

#include "policy-lang/compiled.h"

/* Whether the request, or the consent that followed it, may be among the events that it reads. */
static bool sees_first_round(struct search *search, const struct node *node, size_t consent)
{
    const struct event *request = search->evaluation->event;
    if (node->kind == NODE_PREVIOUS)
        return true;
    if (node->kind == NODE_TEMPORAL)
        return sees_first_round(search, node->formula->condition, consent);
    if (node->kind == NODE_PREDICATE)
        return predicate_covers(node, request->action) &&
               (node->event.kind == request->kind || node->event.kind == consent) &&
               search_constants_match(search, node);
    for (size_t i = 0; i < node->count; i++)
        if (sees_first_round(search, node->children[i], consent))
            return true;
    return false;
}

static void place_last(const struct monitor *monitor, struct event *request)
{
    struct moment seen = monitor->last, restored = monitor->last_restored;
    request->position = MAX(request->position, MAX(seen.position, restored.position) + 1);
    request->time = MAX(request->time, MAX(seen.time, restored.time));
}

bool monitor_still_allows_event(struct monitor *monitor, struct event request, size_t consent,
                                struct arena *arena)
{
    place_last(monitor, &request);
    struct inquiry inquiry = inquiry_start(monitor, &request, arena);
    struct evaluation *evaluation = &inquiry.evaluation;
    struct search search;
    search_start(&search, evaluation, NULL, NULL);
    struct lookup lookup = lookup_start(monitor, evaluation);
    lookup.is_open = probe_is_open;
    struct rule_list rules = find_rules(monitor->policy, &lookup);
    bool permitted = false;
    VEC_EACH (item, &rules) {
        const struct rule *rule = *item;
        bool holds = sees_first_round(&search, rule->condition, consent)
                         ? !rule->about.forbid && condition_may_hold(evaluation, rule->condition)
                         : evaluate_condition(evaluation, rule->condition);
        bool failed = take_pointer(&evaluation->fault);
        if (evaluation->work < 0 ||
            (rule->about.forbid && (failed || (holds && !rule_is_waived(rule, &request)))))
            return false;
        permitted |= holds && !rule->about.forbid;
    }
    return permitted;
}
