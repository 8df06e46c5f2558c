#include "broker/authoring/hindsight/why.h"

#include <sys/param.h>

#include "broker/authoring/hindsight/hindsight.h"
#include "broker/history/encoding.h"
#include "broker/history/index/index.h"
#include "broker/history/inputs.h"
#include "broker/history/prompts.h"
#include "broker/history/pruned.h"
#include "broker/history/reading/sift.h"
#include "broker/history/terms.h"
#include "broker/session/decision/refusal.h"
#include "common/members.h"
#include "policy-lang/explain/account.h"
#include "policy-lang/schema.h"

/* How far back the event that last opened a gate is looked for, if a nearer try has failed. */
static const int GATE_MEMORY_HOURS[] = {0, 1, 5, 24};

struct inquest {
    struct snapshot *snapshot;
    struct arena arena;
    struct pasts pasts;
    json_t *report;
    struct error *err;
    bool failed; /* to read an event that is cited */
    struct pruned pruned;
    bool lacks_opener; /* of a gate, in what was read */
    bool lacks_past;   /* a window reaches what has been pruned */

    /* Copies of what the request's entry holds. */
    struct record record;
    struct policy_event request;
    struct past_session session;
    struct recollection recalled;
};

bool why_latest_refusal(struct snapshot *snapshot, int64_t *id, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct database *database = &snapshot->history.database;
    const struct probe *probe =
        probe_for(&(struct wish){.verdicts = WANT_DENIED | WANT_OVERLOOKED}, &arena);
    struct index_search search = {database, &probe, 1, {1, snapshot->last}, .backwards = true};
    for (*id = 0; !*id && !range_is_empty(search.left);) {
        struct seq_range range;
        if (!index_next(&search, &range, err))
            return false;
        cleanup_query struct query query = query_start(
            database, "SELECT seq FROM record WHERE seq BETWEEN ? AND ? AND (+kind = 6 OR +kind = 5"
                      " AND instr(note, '\"would_deny\":true')) ORDER BY seq DESC");
        query_bind_int(&query, range.first);
        query_bind_int(&query, range.last);
        *id = query_row(&query) ? query_int(&query, 0) : 0;
        if (!query_done(&query, err))
            return false;
    }
    return true;
}

static const char *name_overrides(const struct past_event *entry)
{
    struct value overrides = value_field(entry->event.output, SPAN("overrides"));
    const char *text = "";
    for (size_t i = 0; overrides.type == VALUE_SET && i < overrides.set.count; i++)
        text = arena_printf(entry->arena, "%s%s%.*s", text, i ? ", " : " with ",
                            SPAN_ARG(overrides.set.items[i].string));
    return text;
}

static const char *what_happened(const struct past_event *entry)
{
    struct value status = value_field(entry->event.output, SPAN("status"));
    struct value ok = value_field(entry->event.output, SPAN("ok"));
    switch (entry->record->kind) {
    case RECORD_ALLOWED:
        return note_is_overlooked(entry->record->note) ? "observed" : "allowed";
    case RECORD_DENIED:
        return "refused";
    case RECORD_RESPONSE:
        if (status.type != VALUE_LONG)
            return ok.type == VALUE_BOOL && ok.boolean ? "ok" : "error";
        return arena_printf(entry->arena, "%s %lld%s",
                            string_equal(entry->event.action, SHELL_EXEC) ? "exit" : "HTTP",
                            (long long)status.number, name_overrides(entry));
    default:
        return entry->record->kind == RECORD_FAILED ? "failed" : "unknown";
    }
}

static bool add_event(const struct past_event *entry, void *events, struct error *err)
{
    (void)err;
    json_t *event = json_of_entry(entry);
    json_object_set_new(event, "event", json_string(what_happened(entry)));
    json_array_append_new(events, event);
    return true;
}

static json_t *json_of_evidence(struct inquest *inquest, const struct finding *finding)
{
    json_t *events = json_array();
    int64_t previous = 0;
    for (size_t i = 0; i < finding->evidence_count && !inquest->failed; i++) {
        const struct evidence *evidence = &finding->evidence[i];
        int64_t seq = evidence->position ? record_at(evidence->position) : evidence->request;
        if (seq != previous)
            inquest->failed =
                !snapshot_walk(inquest->snapshot, seq - 1, seq, add_event, events, inquest->err);
        previous = seq;
    }
    return events;
}

static json_t *json_of_value(enum finding_value value)
{
    if (value == FOUND_FAULT)
        return json_string("error");
    return value == NOT_EVALUATED ? json_null() : json_boolean(value == FOUND_TRUE);
}

static json_t *json_of_parts(struct inquest *inquest, const struct finding *whole)
{
    json_t *parts = json_array();
    for (size_t i = 0; i < whole->part_count; i++) {
        const struct finding *finding = &whole->parts[i];
        json_t *operands = json_array();
        for (size_t j = 0; j < finding->operand_count; j++)
            json_array_append_new(
                operands, json_pack("{so so}", "text", json_of_text(finding->operands[j].text),
                                    "value", json_of_text(finding->operands[j].value)));
        const char *reason = name_cause(finding->reason, finding->cause_words, finding->cause,
                                        &inquest->snapshot->history, &inquest->arena);
        json_array_append_new(parts, json_pack("{ss so so so so so sb so}", "clause",
                                               finding->clause, "text", json_of_text(finding->text),
                                               "value", json_of_value(finding->value), "reason",
                                               json_of_text(reason), "operands", operands, "events",
                                               json_of_evidence(inquest, finding), "more_events",
                                               finding->more_evidence, "conditions",
                                               json_of_parts(inquest, finding)));
    }
    return parts;
}

static void report_rules(struct inquest *inquest, struct account account)
{
    static const char *const roles[] = {
        [RULE_DECIDED] = "decided", [RULE_PASSED] = "passed", [RULE_NEAREST] = "nearest"};
    for (size_t i = 0; i < account.count; i++) {
        const struct rule_account *entry = &account.rules[i];
        const struct policy_rule *rule = entry->rule;
        json_array_append_new(
            json_object_get(inquest->report, "explained"),
            json_pack("{so ss so si so so ss so so}", "id", json_of_text(rule->id), "effect",
                      rule->forbid ? "forbid" : "permit", "file", json_of_text(rule->file), "line",
                      rule->line, "description", json_of_text(rule->description), "text",
                      json_of_text(arena_span(&inquest->arena, rule->text)), "role",
                      roles[entry->role], "value", json_of_value(entry->finding.value),
                      "conditions", json_of_parts(inquest, &entry->finding)));
    }
}

static void remark(struct inquest *inquest, const char *text)
{
    json_array_append_new(json_object_get(inquest->report, "notes"), json_of_text(text));
}

static bool agrees(struct inquest *inquest, const struct policy_decision *decision)
{
    const struct recollection *recalled = &inquest->recalled;
    if (decision->allow != recalled->policy_allowed)
        return false;
    const char **ids = arena_new(&inquest->arena, const char *, decision->rule_count);
    for (size_t i = 0; i < decision->rule_count; i++)
        ids[i] = decision->rules[i]->id;
    struct value rules = set_from_bytes(ids, decision->rule_count, &inquest->arena);
    /* The record of a request that was held back does not keep its permits. */
    return recalled->held_back || value_compare(&rules, &recalled->rules) == 0;
}

static void decide_again(struct inquest *inquest)
{
    struct arena *arena = &inquest->arena;
    const struct action *action = &inquest->recalled.action;
    struct ruling ruling = ruling_make(&inquest->pasts, action, &inquest->request, arena);
    struct policy_decision decision = ruling.decision;
    bool same = agrees(inquest, &decision);
    if (inquest->lacks_past)
        remark(inquest, same
                            ? "A window reaches events that have been pruned. The conditions go by "
                              "those that are left."
                            : "It rests on events that have been pruned, so only the record is "
                              "shown.");
    if (inquest->lacks_past && !same)
        return;
    json_object_set_new(inquest->report, "agrees", json_boolean(same));
    if (!same)
        remark(inquest,
               arena_printf(arena,
                            "Deciding it again disagrees with the record: it is %s%s. The "
                            "record is what happened, and the rules below are not. `weir "
                            "doctor` checks the history for damage.",
                            decision.allow ? "allowed" : "refused",
                            decision.allow == inquest->recalled.policy_allowed ? " by other rules"
                                                                               : ""));
    if (ruling.counterfactual)
        remark(inquest, "The conditions leave out what only --observe let through.");
    if (!decision.allow && decision.rule_count && !decision.permitted && !decision.unfinished &&
        !action->granted_by)
        remark(inquest, "No permit holds for it either.");
    if (decision.rule_count && !decision.rules[0]->file)
        decision.rule_count = 0; /* a grant */
    struct monitor *monitor =
        ruling.counterfactual ? inquest->pasts.counterfactual : inquest->pasts.actual;
    struct account account = monitor_account(monitor, &inquest->request, &decision, arena);
    inquest->lacks_opener = account.lacks_opener && !inquest->recalled.policy_allowed;
    report_rules(inquest, account);
}

static bool observe(const struct past_event *entry, void *context, struct error *err)
{
    struct inquest *inquest = context;
    struct record request = *entry->record;
    if (entry->event.kind == EVENT_REQUEST) {
        hindsight_verdict(&inquest->pasts, &entry->event, NULL, entry->allowed,
                          note_is_overlooked(request.note));
        return true;
    }
    if (inquest->pasts.counterfactual &&
        !history_get(&inquest->snapshot->history, request.link, &request, entry->arena, err))
        return false;
    hindsight_outcome(&inquest->pasts, &entry->event, note_is_overlooked(request.note));
    return true;
}

static struct lookbacks needed_by(const struct policy *policy, const struct policy_event *request,
                                  struct arena *arena)
{
    const bool *reached = policy_formulas_reached(policy, request, arena);
    struct lookbacks all = policy_lookbacks(policy, arena), needed = {all.items};
    for (size_t i = 0; i < all.count; i++)
        if (reached[all.items[i].formula])
            needed.items[needed.count++] = all.items[i];
    return needed;
}

/* Returns whether any gate's window is shorter than that. */
static bool remember_gates(struct inquest *inquest, int64_t memory, struct lookbacks needed)
{
    const bool *has_gate = monitor_remember_gates(inquest->pasts.actual, memory, &inquest->arena);
    if (inquest->pasts.counterfactual)
        monitor_remember_gates(inquest->pasts.counterfactual, memory, &inquest->arena);
    bool any = false;
    VEC_EACH (lookback, &needed) {
        if (has_gate[lookback->formula]) {
            lookback->horizon += memory;
            lookback->near_horizon += memory;
            any = true;
        }
    }
    return any;
}

/* Replaces the report with `bare` and what the past shows, unless that would show nothing new. */
static bool look_back(struct inquest *inquest, int64_t memory, const json_t *bare,
                      struct error *err)
{
    struct lookbacks needed = needed_by(inquest->pasts.policy, &inquest->request, &inquest->arena);
    VEC_EACH (lookback, &needed)
        inquest->lacks_past |= pruned_reaches(&inquest->pruned, lookback->action,
                                              inquest->record.clock, lookback->horizon);
    if (memory && !remember_gates(inquest, memory, needed))
        return true;
    if (!snapshot_sift_near(inquest->snapshot, &inquest->record, needed, observe, inquest, err))
        return false;
    json_decref(inquest->report);
    inquest->report = json_deep_copy(bare);
    inquest->lacks_opener = false;
    decide_again(inquest);
    return !inquest->failed;
}

static bool examine(struct inquest *inquest, struct error *err)
{
    struct snapshot *snapshot = inquest->snapshot;
    struct policy *policy = terms_load_policy(&snapshot->history, &inquest->session, err);
    if (!policy && !snapshot->history.database.damaged) {
        remark(inquest, arena_printf(&inquest->arena,
                                     "This Weir cannot load the policy of that session, so only "
                                     "the record is shown: %.*s",
                                     (int)strcspn(err->message, "\n"), err->message));
        return true;
    }
    if (!policy)
        return false;
    json_auto_t *bare = json_incref(inquest->report);
    bool read = true;
    for (size_t i = 0; read && i < COUNT_OF(GATE_MEMORY_HOURS) && (!i || inquest->lacks_opener);
         i++) {
        read = hindsight_start(&inquest->pasts, snapshot, policy, err) &&
               look_back(inquest, (int64_t)GATE_MEMORY_HOURS[i] * 3600 * MICROSECONDS_PER_SECOND,
                         bare, err);
        hindsight_end(&inquest->pasts);
    }
    policy_free(policy);
    return read;
}

static const char *decided_by(const struct recollection *recalled, struct arena *arena)
{
    const struct action *action = &recalled->action;
    if (action->fault || recalled->held_back)
        return action->fault ? "fault" : "observer";
    if (action->witnessed)
        return "witness";
    if (!recalled->rules.set.count)
        return "default";
    struct value grant = value_from_bytes(action->granted_by ?: "", arena);
    return value_set_contains(&recalled->rules, &grant) ? "grant" : "rules";
}

static void remark_on_approval(struct inquest *inquest)
{
    const struct approval *approval = &inquest->recalled.action.approval;
    struct arena *arena = &inquest->arena;
    if (approval->held)
        remark(inquest, arena_printf(arena, "It waited for approval as action %lld.",
                                     (long long)approval->held));
    if (approval->prompt && approval->waived.type == VALUE_SET)
        remark(inquest, arena_printf(arena, "In prompt %lld, %s set aside the rules %s.",
                                     (long long)approval->prompt, approval->approver,
                                     value_text(arena, &approval->waived)));
}

static bool take_request(const struct past_event *entry, void *context, struct error *err)
{
    struct inquest *inquest = context;
    struct arena *arena = &inquest->arena;
    if (entry->event.kind != EVENT_REQUEST)
        return fail(err, "%lld is no action's id, but the end of action %lld",
                    (long long)entry->record->seq, (long long)entry->event.request);
    struct past_event kept = {&inquest->record, entry->event, entry->allowed, &inquest->session,
                              arena};
    if (!history_get(&inquest->snapshot->history, entry->record->seq, &inquest->record, arena, err))
        return false;
    inquest->session = (struct past_session){.id = arena_string(arena, entry->session->id),
                                             .agent = arena_string(arena, entry->session->agent),
                                             .policy = arena_string(arena, entry->session->policy),
                                             .terms = arena_string(arena, entry->session->terms)};
    kept.event.action = inquest->record.name.data;
    kept.event.agent = arena_string(arena, entry->event.agent);
    kept.event.session = inquest->session.id;
    kept.event.input = input_decode(&inquest->record, arena);
    inquest->request = kept.event;
    inquest->recalled = ruling_recall(&kept);

    const struct recollection *recalled = &inquest->recalled;
    struct span input = input_as_json(&inquest->record, arena);
    inquest->report = json_of_entry(&kept);
    json_auto_t *rest = json_pack(
        "{so so so ss sb ss so so so sn s[] s[]}", "parent", number_or_null(inquest->record.link),
        "round_of", number_or_null(recalled->action.continues), "input",
        json_loadb(input.data, input.size, JSON_ALLOW_NUL, NULL), "verdict",
        entry->allowed ? "allow" : "deny", "would_deny", recalled->action.would_deny, "decided_by",
        decided_by(recalled, arena), "rules", json_of_strings(recalled->rules), "reason",
        json_of_text(recalled->reason), "policy", json_of_text(inquest->session.policy), "agrees",
        "explained", "notes");
    json_object_update(inquest->report, rest);
    remark_on_approval(inquest);
    return true;
}

/* A request that waited for approval is decided under a new id. */
static bool follow_hold(struct snapshot *snapshot, int64_t *id, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct record record = {0};
    if (*id <= snapshot->last && !history_get(&snapshot->history, *id, &record, &arena, err))
        return false;
    if (record.kind != RECORD_HELD)
        return true;
    return prompts_find_verdict(&snapshot->history, record.seq, id, err) &&
           (*id || fail(err,
                        "action %lld was held for approval, and has no verdict on record. If its "
                        "session still runs, `weir approve list` shows why it waits. If that was "
                        "killed, it never ran",
                        (long long)record.seq));
}

json_t *why_explain(struct snapshot *snapshot, int64_t id, struct error *err)
{
    if (!follow_hold(snapshot, &id, err))
        return NULL;
    struct inquest inquest = {snapshot, .err = err};
    bool explained =
        pruned_read(&snapshot->history, &inquest.pruned, &inquest.arena, err) &&
        (id > inquest.pruned.through.seq || pruned_fail_missing(&snapshot->history, id, err)) &&
        (id > snapshot->last || snapshot_walk(snapshot, id - 1, id, take_request, &inquest, err)) &&
        (inquest.report || fail(err, "the history %s has no action %lld; `weir log` lists them",
                                snapshot->history.database.path, (long long)id)) &&
        (inquest.recalled.action.fault || inquest.recalled.action.witnessed ||
         examine(&inquest, err));
    arena_free(&inquest.arena);
    if (!explained)
        json_decref(take_pointer(&inquest.report));
    return inquest.report;
}
