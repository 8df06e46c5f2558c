#include "broker/authoring/hindsight/hindsight.h"

#include "broker/session/decision/refusal.h"
#include "common/clock.h"
#include "common/text/text.h"

enum {
    SUMMARY_BYTES = 500
};

bool hindsight_start(struct pasts *pasts, struct snapshot *snapshot, const struct policy *policy,
                     struct error *err)
{
    *pasts = (struct pasts){&snapshot->history, policy, monitor_new(policy)};
    int64_t observed;
    if (!database_run(&snapshot->history.database,
                      "SELECT count(*) FROM record WHERE kind <= 4 AND kind = 0", &observed, err))
        return false;
    if (observed && monitor_formula_count(pasts->actual))
        pasts->counterfactual = monitor_new(policy);
    return true;
}

void hindsight_end(struct pasts *pasts)
{
    monitor_free(take_pointer(&pasts->actual));
    monitor_free(take_pointer(&pasts->counterfactual));
}

static void observe_verdict(struct monitor *monitor, const struct policy_event *request,
                            bool seen_request, bool allowed)
{
    struct policy_event verdict = verdict_event(*request, allowed);
    if (!seen_request)
        monitor_observe(monitor, request);
    monitor_observe(monitor, &verdict);
}

void hindsight_verdict(const struct pasts *pasts, const struct policy_event *request,
                       const struct ruling *ruling, bool allowed, bool overlooked)
{
    observe_verdict(pasts->actual, request, ruling, allowed);
    if (pasts->counterfactual)
        observe_verdict(pasts->counterfactual, request, ruling && ruling->judged_twice,
                        allowed && !overlooked);
}

void hindsight_outcome(const struct pasts *pasts, const struct policy_event *outcome,
                       bool overlooked)
{
    monitor_observe(pasts->actual, outcome);
    if (pasts->counterfactual && !overlooked)
        monitor_observe(pasts->counterfactual, outcome);
}

json_t *json_of_text(const char *text)
{
    cleanup_arena struct arena arena = {0};
    return json_string(text) ?: json_string(text_from_bytes(&arena, text));
}

json_t *json_of_time(int64_t microseconds)
{
    int64_t milliseconds = (microseconds + 500) / 1000;
    struct tm date;
    char text[40];
    if (milliseconds < 0 || !gmtime_r(&(time_t){milliseconds / 1000}, &date) ||
        !strftime(text, sizeof text, "%FT%T", &date))
        return json_null();
    return json_sprintf("%s.%03dZ", text, (int)(milliseconds % 1000));
}

json_t *json_of_entry(const struct past_event *entry)
{
    const struct policy_event *event = &entry->event;
    const char *summary = summary_of(event->action, event->input, entry->arena);
    struct span shown = utf8_prefix(span_of(summary), SUMMARY_BYTES);
    return json_pack("{sI so so so so so}", "id", (json_int_t)event->request, "time",
                     json_of_time(event->now), "session", json_of_text(event->session), "agent",
                     json_of_text(event->agent), "action", json_of_text(event->action), "summary",
                     json_of_text(arena_span(entry->arena, shown)));
}

json_t *json_of_rule_ids(const struct policy_decision *decision)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < decision->rule_count; i++)
        json_array_append_new(ids, json_of_text(decision->rules[i]->id));
    return ids;
}

json_t *json_of_strings(struct value set)
{
    json_t *strings = json_array();
    for (size_t i = 0; i < set.set.count; i++)
        if (set.set.items[i].type == VALUE_STRING)
            json_array_append_new(
                strings, json_stringn(set.set.items[i].string.data, set.set.items[i].string.size));
    return strings;
}
