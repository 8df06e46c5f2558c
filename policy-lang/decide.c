/* Decides a request: default deny, forbid wins, and a forbid that fails to evaluate holds. */
#include <sys/param.h>

#include "policy-lang/compiled.h"

static bool formula_holds(struct inquiry *inquiry, const struct formula *formula)
{
    struct search search;
    search_start(&search, &inquiry->evaluation, formula, inquiry->monitor->tables);
    if (search.now.position <= inquiry->monitor->restored[formula->index].position)
        evaluation_fail(&inquiry->evaluation, "its checkpoint is later than the request");
    search_bind_request(&search);
    search_vet_request(&search);
    bool holds = search_all_hold(&search, formula->plan, search.now);
    search_check_store(&search);
    /* Only the engine's limits can fail Dogwood's blocks, and that must not get a forbid skipped.
     */
    if (formula->standard && inquiry->evaluation.fault)
        inquiry->evaluation.work = -1;
    return holds;
}

static void record_trial(struct inquiry *inquiry, const struct formula *formula,
                         const struct event *event)
{
    struct evaluation *evaluation = &inquiry->evaluation;
    const struct event *retry = evaluation->event;
    evaluation->event = event;
    for (size_t i = 0; i < formula->table_count && !evaluation->fault; i++) {
        const struct table_plan *plan =
            inquiry->monitor->policy->tables.items[formula->first_table + i];
        if (table_plan_listens(plan, event->action, event->kind))
            record_event(evaluation, plan, inquiry->monitor->tables);
    }
    evaluation->event = retry;
}

/* A rule may count refusals and requests, so those events are recorded and then taken back. */
void inquiry_begin_trial(struct inquiry *inquiry, const struct formula *formula)
{
    for (size_t i = 0; i < formula->table_count; i++)
        table_begin_trial(&inquiry->monitor->tables[formula->first_table + i]);
    if (inquiry->refused && inquiry->unobserved)
        record_trial(inquiry, formula, inquiry->refused);
    if (inquiry->refused && inquiry->evaluation.schema->refusal_kind >= 0) {
        struct event refusal = *inquiry->refused;
        refusal.position++;
        refusal.kind = inquiry->evaluation.schema->refusal_kind;
        record_trial(inquiry, formula, &refusal);
    }
    record_trial(inquiry, formula, inquiry->evaluation.event);
}

void inquiry_end_trial(struct inquiry *inquiry, const struct formula *formula)
{
    for (size_t i = 0; i < formula->table_count; i++)
        table_end_trial(&inquiry->monitor->tables[formula->first_table + i]);
}

static bool formula_would_hold(struct inquiry *inquiry, const struct formula *formula)
{
    if (!evaluation_spend(&inquiry->evaluation, formula->table_count))
        return false;
    inquiry_begin_trial(inquiry, formula);
    bool holds = formula_holds(inquiry, formula);
    inquiry_end_trial(inquiry, formula);
    return holds;
}

static bool evaluate_formula(struct evaluation *evaluation, const struct formula *formula)
{
    struct inquiry *inquiry = (struct inquiry *)evaluation;
    return inquiry->refused || inquiry->unobserved ? formula_would_hold(inquiry, formula)
                                                   : formula_holds(inquiry, formula);
}

struct inquiry inquiry_start(struct monitor *monitor, const struct event *request,
                             struct arena *arena)
{
    return (struct inquiry){
        {monitor->policy->schema, request, arena, WORK_LIMIT, .temporal = evaluate_formula},
        monitor};
}

static int64_t steps_taken(const struct inquiry *inquiry)
{
    return WORK_LIMIT - MAX(inquiry->evaluation.work, 0);
}

bool rule_is_waived(const struct rule *rule, const struct event *request)
{
    if (!rule->about.ask || request->waived.type != VALUE_SET)
        return false;
    struct value id = value_string(span_of(rule->about.id));
    return value_set_contains(&request->waived, &id);
}

struct outcome {
    const struct rule *rule;
    bool holds;
    const char *fault;
    bool skipped; /* it failed, and that denies nothing */
};

static bool denies(const struct outcome *outcome)
{
    return outcome->rule->about.forbid && (outcome->holds || outcome->fault) && !outcome->skipped;
}

static bool allows(const struct outcome *outcome)
{
    return !outcome->rule->about.forbid && outcome->holds;
}

static void explain_outcome(struct inquiry *inquiry, const struct outcome *outcome,
                            struct policy_decision *decision)
{
    struct arena *arena = inquiry->evaluation.arena;
    const struct policy_rule *rule = &outcome->rule->about;
    if (outcome->fault) {
        decision->reason =
            arena_printf(arena, "rule %s could not be evaluated: %s", rule->id, outcome->fault);
        return;
    }
    if (outcome->rule->patience)
        explain_rule(inquiry, outcome->rule, decision);
}

/* The reason is that of the first forbid that has one, or for a default deny, of the first permit.
 * Finding it and the time of a retry has one limit of its own, which can't change the verdict. */
static void explain_denial(struct inquiry inquiry, const struct outcome *outcomes, size_t count,
                           struct policy_decision *decision)
{
    const struct rule *refuser = NULL;
    bool lasting = false;
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = outcomes[i].rule;
        if (decision->rule_count ? !denies(&outcomes[i]) : rule->about.forbid)
            continue;
        if (!*decision->reason && inquiry.evaluation.work >= 0)
            explain_outcome(&inquiry, &outcomes[i], decision);
        refuser = rule->about.forbid ? rule : NULL;
        lasting |= refuser && !rule->patience;
    }
    if (!lasting)
        decision->retry_after = find_retry_time(&inquiry, refuser);
    decision->steps += steps_taken(&inquiry);
}

static void list_failures(const struct outcome *outcome, struct policy_decision *decision,
                          struct arena *arena)
{
    decision->failures = arena_new(arena, struct policy_failure, decision->failure_count);
    for (size_t i = 0; i < decision->failure_count; outcome++)
        if (outcome->fault)
            decision->failures[i++] =
                (struct policy_failure){&outcome->rule->about, outcome->fault};
}

void monitor_skip_failures(struct monitor *monitor)
{
    monitor->skips_failures = true;
}

void monitor_skip_reasons(struct monitor *monitor)
{
    monitor->skips_reasons = true;
}

static struct policy_decision decide(struct inquiry inquiry)
{
    struct monitor *monitor = inquiry.monitor;
    struct arena *arena = inquiry.evaluation.arena;
    const struct inquiry fresh = inquiry;
    struct policy_decision decision = {.reason = ""};
    struct lookup lookup = lookup_start(monitor, &inquiry.evaluation);
    struct rule_list rules = find_rules(monitor->policy, &lookup);
    struct outcome *outcomes = arena_new(arena, struct outcome, rules.count);
    size_t count = 0, forbids = 0, asks = 0, permits = 0;
    for (; count < rules.count && inquiry.evaluation.work >= 0; count++) {
        const struct rule *rule = rules.items[count];
        bool holds = evaluate_condition(&inquiry.evaluation, rule->condition) &&
                     !rule_is_waived(rule, inquiry.evaluation.event);
        outcomes[count] = (struct outcome){rule, holds, take_pointer(&inquiry.evaluation.fault)};
        outcomes[count].skipped =
            outcomes[count].fault && (monitor->skips_failures || monitor->policy->standard);
        decision.failure_count += outcomes[count].fault != NULL;
        forbids += denies(&outcomes[count]);
        asks += holds && rule->about.ask && !outcomes[count].fault;
        permits += allows(&outcomes[count]);
    }
    bool finished = inquiry.evaluation.work >= 0;
    decision.steps += lookup.steps + steps_taken(&inquiry);
    decision.unfinished = !finished;
    decision.permitted =
        finished &&
        (permits || fresh.evaluation.schema->actions[fresh.evaluation.event->action].on_file);
    decision.allow = decision.permitted && !forbids;
    decision.only_asks = finished && forbids && asks == forbids;
    decision.rules =
        arena_new(arena, const struct policy_rule *, decision.allow ? permits : forbids);
    for (size_t i = 0; i < count; i++)
        if (decision.allow ? allows(&outcomes[i]) : denies(&outcomes[i]))
            decision.rules[decision.rule_count++] = &outcomes[i].rule->about;
    if (decision.failure_count)
        list_failures(outcomes, &decision, arena);

    if (!finished)
        explain_outcome(&inquiry, &outcomes[count - 1], &decision);
    else if (!decision.allow && !monitor->skips_reasons)
        explain_denial(fresh, outcomes, count, &decision);
    return decision;
}

struct policy_decision monitor_decide_event(struct monitor *monitor, const struct event *request,
                                            struct arena *arena)
{
    int64_t steps = monitor_observe_event(monitor, request);
    struct policy_decision decision = decide(inquiry_start(monitor, request, arena));
    decision.steps += steps;
    return decision;
}

struct policy_decision monitor_foresee_event(struct monitor *monitor, const struct event *request,
                                             struct arena *arena)
{
    struct inquiry inquiry = inquiry_start(monitor, request, arena);
    inquiry.unobserved = true;
    return decide(inquiry);
}

struct glance {
    struct evaluation evaluation; /* first, so that its `temporal` can find the rest */
    bool looked_back;
};

static bool note_look_back(struct evaluation *evaluation, const struct formula *formula)
{
    (void)formula;
    return ((struct glance *)evaluation)->looked_back = true;
}

bool policy_looks_back_for(const struct policy *policy, const struct event *request,
                           struct arena *arena)
{
    struct glance glance = {
        {policy->schema, request, arena, WORK_LIMIT, .temporal = note_look_back}};
    struct lookup lookup = {&glance.evaluation};
    struct rule_list rules = find_rules(policy, &lookup);
    glance.looked_back = lookup.met_history;
    for (size_t i = 0; i < rules.count && !glance.looked_back && !glance.evaluation.fault; i++) {
        const struct rule *rule = rules.items[i];
        if (rule->patience)
            evaluate_condition(&glance.evaluation, rule->condition);
    }
    return glance.looked_back || glance.evaluation.fault;
}
