#include "broker/authoring/hindsight/gaps.h"

#include <sys/param.h>

#include "broker/authoring/hindsight/hindsight.h"
#include "broker/config/file_policy.h"
#include "broker/history/pruned.h"
#include "broker/history/terms.h"
#include "common/messages/mcp.h"
#include "policy-lang/explain/reliance.h"

enum gap_kind {
    GAP_OUTCOME,
    GAP_DISTURBED,
    GAP_DETECTED,
    GAP_BODY_BYTES,
    GAP_RESULT,
    GAP_NEVER_RECORDED,
    GAP_BEFORE_START,
    GAP_PRUNED,
    GAP_KINDS,
};

enum {
    MOST_NAMED = 10 /* actions, and rules, for each kind */
};

static const struct {
    const char *name;
    const char *lack;
} kinds[] = {
    [GAP_OUTCOME] = {"outcome", "the outcomes of actions that were refused, and would be allowed"},
    [GAP_DISTURBED] = {"changed-work",
                       "how actions would have ended, now that a verdict on their work changes"},
    [GAP_DETECTED] = {"detected",
                      "`detected` for bodies that were not scanned, since no rule read it"},
    [GAP_BODY_BYTES] = {"body_bytes",
                        "`body_bytes` for bodies that were not measured, since no rule read it"},
    [GAP_RESULT] = {"result",
                    "large results of calls, which were not kept since no rule read results"},
    [GAP_NEVER_RECORDED] = {"never-recorded",
                            "what was done to files that no rule mentioned at the time"},
    [GAP_BEFORE_START] = {"before-start",
                          "whatever happened before it begins, which a window reaches back to"},
    [GAP_PRUNED] = {PRUNED_GAP, "what has been pruned from it, which a window reaches back to"},
};

struct gap {
    const struct policy_rule *rules[MOST_NAMED];
    size_t rule_count;
    int64_t actions[MOST_NAMED];
    size_t action_count; /* with those that are not named */
    int64_t last_action;
    size_t verdicts;
};

/* Of the fields and outputs that are recorded only if a rule reads them. */
struct appetite {
    bool detected;
    bool body_bytes;
    bool mcp_results;
    bool tool_results;
};

/* A policy that sessions ran under. */
struct former {
    const char *policy;
    const char *terms;
    struct appetite appetite;
    bool *had;                       /* each of the new policy's formulas */
    bool watched[FILE_ACCESS_COUNT]; /* all the files that the new policy mentions */
};

struct gaps {
    struct arena arena;
    struct snapshot *snapshot;
    const struct pasts *pasts;
    struct appetite appetite;
    struct lookbacks lookbacks;
    size_t formula_count;
    int64_t (*doubted_until)[GAP_KINDS]; /* for each formula, on the history's clock */
    int64_t last_doubt;                  /* the latest of those */
    VEC(struct former) formers;
    struct gap found[GAP_KINDS];
};

static struct appetite appetite_of(const struct policy *policy)
{
    return (struct appetite){policy_reads_input(policy, HTTP_REQUEST, "detected"),
                             policy_reads_input(policy, HTTP_REQUEST, "body_bytes"),
                             policy_reads_output(policy, MCP_CALL),
                             policy_reads_output(policy, TOOL_CALL)};
}

static void name_rule(struct gap *gap, const struct policy_rule *rule)
{
    for (size_t i = 0; i < gap->rule_count; i++)
        if (gap->rules[i] == rule)
            return;
    if (gap->rule_count < MOST_NAMED)
        gap->rules[gap->rule_count++] = rule;
}

static void name_action(struct gap *gap, int64_t id)
{
    if (gap->last_action == id)
        return;
    if (gap->action_count < MOST_NAMED)
        gap->actions[gap->action_count] = id;
    gap->action_count++;
    gap->last_action = id;
}

static void doubt(struct gaps *gaps, size_t formula, enum gap_kind kind, int64_t until)
{
    gaps->doubted_until[formula][kind] = until;
    gaps->last_doubt = MAX(gaps->last_doubt, until);
}

static void doubt_from_the_start(struct gaps *gaps, int64_t start, const struct pruned *pruned)
{
    for (size_t i = 0; i < gaps->lookbacks.count; i++) {
        const struct lookback *lookback = &gaps->lookbacks.items[i];
        doubt(gaps, lookback->formula, GAP_BEFORE_START, start + lookback->horizon);
        if (pruned_reaches(pruned, lookback->action, pruned->through.clock, lookback->horizon))
            doubt(gaps, lookback->formula, GAP_PRUNED, pruned->event_clock + lookback->horizon);
    }
}

struct gaps *gaps_new(struct snapshot *snapshot, const struct pasts *pasts, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct pruned pruned;
    int64_t start;
    if (!pruned_read(&snapshot->history, &pruned, &arena, err) ||
        !database_run(&snapshot->history.database, "SELECT clock FROM record WHERE seq = 1", &start,
                      err))
        return NULL;
    struct gaps *gaps = allocate(sizeof *gaps);
    gaps->snapshot = snapshot;
    gaps->pasts = pasts;
    gaps->appetite = appetite_of(pasts->policy);
    gaps->lookbacks = policy_lookbacks(pasts->policy, &gaps->arena);
    gaps->formula_count = monitor_formula_count(pasts->actual);
    gaps->doubted_until =
        arena_allocate(&gaps->arena, gaps->formula_count, sizeof *gaps->doubted_until);
    gaps->last_doubt = INT64_MIN;
    for (size_t formula = 0; formula < gaps->formula_count; formula++)
        for (int kind = 0; kind < GAP_KINDS; kind++)
            gaps->doubted_until[formula][kind] = INT64_MIN;
    doubt_from_the_start(gaps, start, &pruned);
    return gaps;
}

void gaps_free(struct gaps *gaps)
{
    if (!gaps)
        return;
    free(gaps->formers.items);
    arena_free(&gaps->arena);
    free(gaps);
}

/* One that can't be loaded is taken to have read nothing. */
static struct former load_former(struct gaps *gaps, const struct past_session *session)
{
    struct former former = {arena_string(&gaps->arena, session->policy),
                            arena_string(&gaps->arena, session->terms),
                            .had = arena_new(&gaps->arena, bool, gaps->formula_count)};
    struct error ignored;
    struct policy *policy = terms_load_policy(&gaps->snapshot->history, session, &ignored);
    if (!policy)
        return former;
    former.appetite = appetite_of(policy);
    for (size_t access = 0; access < FILE_ACCESS_COUNT; access++)
        former.watched[access] =
            file_patterns_cover(policy_file_patterns(policy, file_actions[access]),
                                policy_file_patterns(gaps->pasts->policy, file_actions[access]));
    struct monitor *monitor = monitor_new(policy);
    for (size_t formula = 0; formula < gaps->formula_count; formula++) {
        struct span key = monitor_formula_key(gaps->pasts->actual, formula);
        for (size_t i = 0; i < monitor_formula_count(monitor) && !former.had[formula]; i++)
            former.had[formula] = span_equal(key, monitor_formula_key(monitor, i));
    }
    monitor_free(monitor);
    policy_free(policy);
    return former;
}

static const struct former *former_of(struct gaps *gaps, const struct past_session *session)
{
    for (size_t i = gaps->formers.count; i-- > 0;) {
        const struct former *former = &gaps->formers.items[i];
        if (string_equal(former->policy, session->policy) &&
            string_equal(former->terms, session->terms))
            return former;
    }
    vec_push(&gaps->formers, load_former(gaps, session));
    return &gaps->formers.items[gaps->formers.count - 1];
}

/* Until the entry, its session may have done anything to the files that it did not watch. */
static void doubt_unwatched(struct gaps *gaps, const struct past_event *entry)
{
    const struct policy *policy = gaps->pasts->policy;
    for (size_t access = 0; access < FILE_ACCESS_COUNT; access++) {
        const char *action = file_actions[access];
        if (!policy_file_patterns(policy, action)->all.count ||
            former_of(gaps, entry->session)->watched[access])
            continue;
        name_rule(&gaps->found[GAP_NEVER_RECORDED], policy_rule_naming(policy, action));
        VEC_EACH (lookback, &gaps->lookbacks) {
            if (lookback->action && string_equal(lookback->action, action))
                doubt(gaps, lookback->formula, GAP_NEVER_RECORDED,
                      entry->event.time + lookback->horizon);
        }
    }
}

/* Whether the request lacks the field only because no rule read it then. */
static bool lacks(struct gaps *gaps, const struct past_event *entry, enum gap_kind field)
{
    if (!string_equal(entry->event.action, HTTP_REQUEST))
        return false;
    struct value found = value_field(entry->event.input, span_of(kinds[field].name));
    if (field == GAP_BODY_BYTES)
        return gaps->appetite.body_bytes && found.type == VALUE_ABSENT &&
               !former_of(gaps, entry->session)->appetite.body_bytes;
    struct value unscanned = value_string(SPAN("unscanned"));
    return gaps->appetite.detected && found.type == VALUE_SET &&
           value_set_contains(&found, &unscanned) &&
           !former_of(gaps, entry->session)->appetite.detected;
}

static bool is_doubted(struct gaps *gaps, const struct past_event *entry, size_t formula, int kind)
{
    /* A session that had the formula knew no more of the time before the history. */
    return entry->event.time <= gaps->doubted_until[formula][kind] &&
           (kind != GAP_BEFORE_START || !former_of(gaps, entry->session)->had[formula]);
}

static struct reliances reliances_of(struct gaps *gaps, const struct past_event *request,
                                     const struct action *action)
{
    const char *fields[3] = {0}, **field = fields;
    for (enum gap_kind kind = GAP_DETECTED; kind <= GAP_BODY_BYTES; kind++)
        if (lacks(gaps, request, kind))
            *field++ = kinds[kind].name;
    bool any = *fields;
    if (!any && (request->event.time > gaps->last_doubt ||
                 !policy_looks_back(gaps->pasts->policy, &request->event, request->arena)))
        return (struct reliances){0};
    bool *formulas = arena_new(request->arena, bool, gaps->formula_count);
    for (size_t formula = 0; formula < gaps->formula_count; formula++)
        for (int kind = 0; kind < GAP_KINDS && !formulas[formula]; kind++)
            any |= formulas[formula] = is_doubted(gaps, request, formula, kind);
    const struct doubts doubts = {formulas, fields, action->granted_by};
    return any ? monitor_reliances(gaps->pasts->actual, &request->event, &doubts, request->arena)
               : (struct reliances){0};
}

json_t *gaps_behind(struct gaps *gaps, const struct past_event *request,
                    const struct action *action, bool *worth_showing)
{
    doubt_unwatched(gaps, request);
    struct reliances reliances = action->fault || action->witnessed
                                     ? (struct reliances){0}
                                     : reliances_of(gaps, request, action);
    json_t *names = json_array();
    for (int kind = 0; reliances.count && kind < GAP_KINDS; kind++) {
        struct gap *gap = &gaps->found[kind];
        bool rests = false;
        for (const struct reliance *on = reliances.items; on < reliances.items + reliances.count;
             on++) {
            if (on->field ? on->field != kinds[kind].name
                          : !is_doubted(gaps, request, on->formula, kind))
                continue;
            rests = true;
            name_rule(gap, on->rule);
            if (on->field)
                name_action(gap, request->event.request);
        }
        gap->verdicts += rests;
        *worth_showing |= rests && kind < GAP_NEVER_RECORDED;
        if (rests)
            json_array_append_new(names, json_string(kinds[kind].name));
    }
    return names;
}

static bool minds(const struct gaps *gaps, const struct lookback *lookback, enum gap_kind kind)
{
    const struct policy *policy = gaps->pasts->policy;
    switch (kind) {
    case GAP_DETECTED:
    case GAP_BODY_BYTES:
        return policy_formula_reads(policy, lookback->formula, HTTP_REQUEST, kinds[kind].name);
    case GAP_RESULT:
        return policy_formula_reads(policy, lookback->formula, MCP_CALL, NULL) ||
               policy_formula_reads(policy, lookback->formula, TOOL_CALL, NULL);
    default:
        return kind == GAP_OUTCOME || lookback->reads_output;
    }
}

/* Doubts each formula that looks back for the action's event of that kind, and minds what it lacks.
 */
static void spread(struct gaps *gaps, struct policy_event event, enum event_kind event_kind,
                   enum gap_kind kind)
{
    event.kind = event_kind;
    for (size_t i = 0; i < gaps->lookbacks.count; i++) {
        const struct lookback *lookback = &gaps->lookbacks.items[i];
        if (!lookback_matches(lookback, &event) || !minds(gaps, lookback, kind))
            continue;
        doubt(gaps, lookback->formula, kind, event.time + lookback->horizon);
        name_rule(&gaps->found[kind], lookback->rule);
        name_action(&gaps->found[kind], event.request);
    }
}

static void spread_fields(struct gaps *gaps, const struct past_event *entry,
                          enum event_kind event_kind)
{
    for (enum gap_kind kind = GAP_DETECTED; kind <= GAP_BODY_BYTES; kind++)
        if (lacks(gaps, entry, kind))
            spread(gaps, entry->event, event_kind, kind);
}

void gaps_note_request(struct gaps *gaps, const struct past_event *request, bool allowed)
{
    spread_fields(gaps, request, EVENT_REQUEST);
    spread_fields(gaps, request, allowed ? EVENT_ALLOWED : EVENT_DENIED);
    if (allowed && !request->allowed) {
        spread(gaps, request->event, EVENT_RESPONSE, GAP_OUTCOME);
        spread(gaps, request->event, EVENT_ERROR, GAP_OUTCOME);
    }
}

static bool wants_results(struct appetite appetite, const char *action)
{
    return string_equal(action, MCP_CALL)
               ? appetite.mcp_results
               : string_equal(action, TOOL_CALL) && appetite.tool_results;
}

static bool was_cut_short(struct gaps *gaps, const struct past_event *outcome)
{
    struct span body = outcome->record->body;
    struct value output = outcome->event.output;
    const char *action = outcome->event.action;
    return wants_results(gaps->appetite, action) &&
           value_field(output, SPAN("result")).type != VALUE_ABSENT &&
           ((string_equal(action, MCP_CALL) &&
             value_field(output, SPAN("text")).type == VALUE_ABSENT) ||
            span_has(body, UNREADABLE_KEY)) &&
           !wants_results(former_of(gaps, outcome->session)->appetite, action);
}

void gaps_note_outcome(struct gaps *gaps, const struct past_event *outcome, bool disturbed)
{
    doubt_unwatched(gaps, outcome);
    spread_fields(gaps, outcome, outcome->event.kind);
    if (disturbed && outcome->event.kind == EVENT_RESPONSE)
        spread(gaps, outcome->event, EVENT_RESPONSE, GAP_DISTURBED);
    if (was_cut_short(gaps, outcome))
        spread(gaps, outcome->event, EVENT_RESPONSE, GAP_RESULT);
}

json_t *gaps_report(const struct gaps *gaps)
{
    json_t *report = json_array();
    for (int kind = 0; kind < GAP_KINDS; kind++) {
        const struct gap *gap = &gaps->found[kind];
        if (!gap->rule_count)
            continue;
        json_t *rules = json_array(), *actions = json_array();
        for (size_t i = 0; i < gap->rule_count; i++)
            json_array_append_new(rules, json_of_text(gap->rules[i]->id));
        for (size_t i = 0; i < MIN(gap->action_count, MOST_NAMED); i++)
            json_array_append_new(actions, json_integer(gap->actions[i]));
        json_array_append_new(report, json_pack("{ss ss ss so so sI sI}", "type", "gap", "gap",
                                                kinds[kind].name, "lacks", kinds[kind].lack,
                                                "rules", rules, "actions", actions, "action_count",
                                                (json_int_t)gap->action_count, "verdicts",
                                                (json_int_t)gap->verdicts));
    }
    return report;
}
