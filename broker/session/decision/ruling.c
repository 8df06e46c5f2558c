#include "broker/session/decision/ruling.h"

#include "broker/history/encoding.h"
#include "broker/session/decision/refusal.h"

#define FURTHER_ROUND "the policy refused a further round of it"

/* The agent can see all else of its request. */
static const char *name_detections(const struct policy *policy, const struct action *action,
                                   const struct policy_decision *decision, struct arena *arena)
{
    struct value detected = value_field(action->input, SPAN("detected"));
    if (detected.type != VALUE_SET || detected.set.count == 0 ||
        !decision_reads_input(policy, decision, action->name, "detected"))
        return "";
    return arena_printf(arena, "its `detected` is %s", value_text(arena, &detected));
}

static struct policy_event with_waivers(const struct policy_event *request,
                                        const struct action *action)
{
    struct policy_event event = *request;
    event.waived = action->approval.waived;
    return event;
}

static struct ruling rule_on(const struct pasts *pasts, struct monitor *monitor,
                             const struct action *action, const struct policy_event *request,
                             struct arena *arena)
{
    struct policy_event event = with_waivers(request, action);
    struct policy_decision decision =
        (pasts->untouched ? monitor_foresee : monitor_decide)(monitor, &event, arena);
    if (action->fault)
        return (struct ruling){{.reason = arena_string(arena, action->fault)}};
    if (!decision.allow && decision.rule_count && !*decision.reason)
        decision.reason = name_detections(pasts->policy, action, &decision, arena);
    if (action->granted_by && !decision.allow && !decision.rule_count && !decision.unfinished) {
        struct policy_rule *grant = arena_new(arena, struct policy_rule, 1);
        const struct policy_rule **rules = arena_new(arena, const struct policy_rule *, 1);
        grant->id = action->granted_by;
        rules[0] = grant;
        return (struct ruling){{.allow = true, .rules = rules, .rule_count = 1, .reason = ""}};
    }
    /* A further round comes here only once it has been found wanting. */
    if (action->continues && decision.allow)
        return (struct ruling){{.reason = FURTHER_ROUND}};
    decision.reason =
        name_cause(decision.reason, decision.cause_words, decision.cause, pasts->history, arena);
    /* A permit with a gate or a budget gives a reason, and a new one would go round it. */
    bool unforeseen = !decision.allow && decision.rule_count == 0 && !*decision.reason;
    return (struct ruling){
        decision,
        unforeseen && action->suggest_permit ? action->suggest_permit(action, arena) : NULL,
        unforeseen};
}

/* Says why an action that needs approval lacks it. */
static void explain_unapproved(const struct action *action, struct policy_decision *decision,
                               struct arena *arena)
{
    const char *why = action->approval.refusal;
    if (!why || action->fault)
        return;
    if (decision->allow)
        *decision = (struct policy_decision){.reason = ""};
    decision->reason =
        arena_printf(arena, "%s%s%s", why, *decision->reason ? "; " : "", decision->reason);
}

/* What ran only because a session observed may close a gate, since it did run, but must not open
 * one. So an action has to pass with and without it. */
static struct ruling rule_on_both(const struct pasts *pasts, const struct action *action,
                                  const struct policy_event *request, struct arena *arena)
{
    struct ruling ruling = rule_on(pasts, pasts->actual, action, request, arena);
    /* The work of an overlooked command is judged as if that had been allowed. */
    if (!ruling.decision.allow || !pasts->counterfactual ||
        (action->owed_to.action && action->reach == REACH_INSIDE))
        return ruling;
    struct ruling stricter = rule_on(pasts, pasts->counterfactual, action, request, arena);
    const char *reason = stricter.decision.reason;
    if (!stricter.decision.allow) {
        ruling = stricter;
        ruling.counterfactual = true;
        if (*reason)
            ruling.decision.reason =
                arena_printf(arena, "%s (not counting what only --observe let through)", reason);
    }
    ruling.judged_twice = true;
    return ruling;
}

struct ruling ruling_make(const struct pasts *pasts, const struct action *action,
                          const struct policy_event *request, struct arena *arena)
{
    if (action->witnessed) {
        if (!pasts->untouched)
            monitor_observe(pasts->actual, request);
        return (struct ruling){{.allow = true, .permitted = true, .reason = ""}};
    }
    struct ruling ruling = rule_on_both(pasts, action, request, arena);
    explain_unapproved(action, &ruling.decision, arena);
    return ruling;
}

bool ruling_lets_continue(const struct pasts *pasts, const struct action *action,
                          const struct policy_event *request, struct arena *arena)
{
    struct monitor *second = action->owed_to.action ? NULL : pasts->counterfactual;
    struct policy_event event = with_waivers(request, action);
    return monitor_still_allows(pasts->actual, &event, arena) &&
           (!second || monitor_still_allows(second, &event, arena));
}

static struct value flag(bool set)
{
    return set ? value_bool(true) : (struct value){0};
}

static struct value id_or_absent(int64_t id)
{
    return id ? value_long(id) : (struct value){0};
}

static struct value text_as_it_is(const char *text)
{
    return text ? value_string(span_of(text)) : (struct value){0};
}

static bool is_approvable(const struct action *action, const struct policy_decision *decision)
{
    return decision->only_asks && (decision->permitted || action->granted_by);
}

static struct policy_decision foresee_in(const struct pasts *pasts, struct monitor *monitor,
                                         const struct action *action,
                                         const struct policy_event *request, struct arena *arena)
{
    struct policy_decision decision = monitor_foresee(monitor, request, arena);
    decision.allow |= action->granted_by && !decision.rule_count && !decision.unfinished;
    decision.only_asks = is_approvable(action, &decision);
    if (decision.only_asks)
        decision.reason = *decision.reason
                              ? name_cause(decision.reason, decision.cause_words, decision.cause,
                                           pasts->history, arena)
                              : name_detections(pasts->policy, action, &decision, arena);
    return decision;
}

static void add_rules(struct policy_decision *decision, const struct policy_decision *other,
                      struct arena *arena)
{
    size_t own = decision->rule_count;
    const struct policy_rule **rules =
        arena_new(arena, const struct policy_rule *, own + other->rule_count);
    memcpy(rules, decision->rules, own * sizeof *rules);
    decision->rules = rules;
    for (size_t i = 0; i < other->rule_count; i++) {
        bool known = false;
        for (size_t j = 0; j < own; j++)
            known |= rules[j] == other->rules[i];
        if (!known)
            rules[decision->rule_count++] = other->rules[i];
    }
}

struct policy_decision ruling_asks(const struct pasts *pasts, const struct action *action,
                                   const struct policy_event *request, struct arena *arena)
{
    if (action->fault)
        return (struct policy_decision){.reason = ""};
    struct policy_decision actual = foresee_in(pasts, pasts->actual, action, request, arena);
    if (!pasts->counterfactual || !(actual.allow || actual.only_asks))
        return actual;
    struct policy_decision other = foresee_in(pasts, pasts->counterfactual, action, request, arena);
    if (other.allow)
        return actual;
    if (actual.only_asks && other.only_asks)
        add_rules(&other, &actual, arena);
    return other;
}

struct value ruling_note(const struct ruling *ruling, const struct action *action, bool observing,
                         struct arena *arena)
{
    const struct policy_decision *decision = &ruling->decision;
    const char **ids = arena_new(arena, const char *, decision->rule_count);
    for (size_t i = 0; i < decision->rule_count; i++)
        ids[i] = decision->rules[i]->id;
    const char *reason = decision->allow ? "" : decision->reason;
    if (ruling->permit)
        reason = arena_printf(arena, "no rule permits it; this would: %s", ruling->permit);
    const struct value absent = {0};
    return RECORD_OF(arena, FIELD("agent", text_as_it_is(action->agent)),
                     FIELD("approver", value_or_absent(action->approval.approver, arena)),
                     FIELD("held", id_or_absent(action->approval.held)),
                     FIELD("prompt", id_or_absent(action->approval.prompt)),
                     FIELD("waived", action->approval.waived), FIELD("fault", flag(action->fault)),
                     FIELD("grant", value_or_absent(action->granted_by, arena)),
                     FIELD("held_back", flag(ruling->held_back)),
                     FIELD("inside", flag(action->owed_to.action && action->reach == REACH_INSIDE)),
                     FIELD("owed_to", id_or_absent(action->owed_to.action)),
                     FIELD("reason", value_or_absent(reason, arena)),
                     FIELD("round_of", id_or_absent(action->continues)),
                     FIELD("rules", set_from_bytes(ids, decision->rule_count, arena)),
                     FIELD("secrets", decision->allow ? action->secrets : absent),
                     FIELD("witnessed", flag(action->witnessed)),
                     FIELD("would_deny", observing ? value_bool(action->would_deny) : absent));
}

static bool is_set(struct value note, const char *name)
{
    struct value field = value_field(note, span_of(name));
    return field.type == VALUE_BOOL && field.boolean;
}

struct recollection ruling_recall(const struct past_event *request)
{
    struct arena *arena = request->arena;
    struct value note = entry_note(request), rules = value_field(note, SPAN("rules"));
    const char *reason = string_field(note, "reason", arena);
    const char *grant = string_field(note, "grant", arena);
    struct recollection recalled = {
        .action = {.id = request->event.request,
                   .parent = request->record->link,
                   .name = request->event.action,
                   .agent = request->event.agent,
                   .input = request->event.input,
                   .granted_by = *grant ? grant : NULL,
                   .continues = value_number_in(note, "round_of"),
                   .fault = is_set(note, "fault") ? reason : NULL,
                   .reach = is_set(note, "inside") ? REACH_INSIDE : REACH_OUTSIDE,
                   .witnessed = is_set(note, "witnessed"),
                   .approval = {.held = value_number_in(note, "held"),
                                .prompt = value_number_in(note, "prompt"),
                                .approver = string_field(note, "approver", arena),
                                .waived = value_field(note, SPAN("waived"))},
                   .owed_to = {value_number_in(note, "owed_to")},
                   .would_deny = is_set(note, "would_deny")},
        .held_back = is_set(note, "held_back"),
        .rules = rules.type == VALUE_SET ? rules : value_set(NULL, 0),
        .reason = reason,
    };
    recalled.policy_allowed =
        recalled.held_back || (request->allowed && !recalled.action.would_deny);
    return recalled;
}
