#include "broker/authoring/hindsight/rerun.h"

#include "broker/authoring/hindsight/gaps.h"
#include "broker/authoring/hindsight/hindsight.h"
#include "broker/history/reading/marks.h"

struct totals {
    json_int_t decisions;
    json_int_t newly_refused;
    json_int_t newly_allowed;
    json_int_t prevented;
    json_int_t uncertain;
    json_int_t observed_refused;
    json_int_t observed_permitted;
};

struct rerun {
    struct pasts pasts;
    struct gaps *gaps;
    row_printer *print;
    struct totals totals;
    struct marks undone;     /* actions that went ahead, and now would not */
    struct marks overlooked; /* those that would still go ahead only for --observe */
    struct marks disturbed;  /* those with a changed verdict somewhere in their work */
};

static bool disturb(struct rerun *rerun, int64_t id, struct error *err)
{
    while (id && !marks_have(&rerun->disturbed, id)) {
        cleanup_arena struct arena arena = {0};
        struct record record;
        if (!history_get(rerun->pasts.history, id, &record, &arena, err))
            return false;
        marks_add(&rerun->disturbed, id);
        id = record.link;
    }
    return true;
}

static void print_row(struct rerun *rerun, const char *type, const struct past_event *entry,
                      const struct recollection *recalled, const struct policy_decision *decision,
                      json_t *rests_on)
{
    json_auto_t *row = json_of_entry(entry);
    json_auto_t *rest = json_pack(
        "{ss ss so so ss so so sO}", "type", type, "recorded", entry->allowed ? "allow" : "deny",
        "recorded_rules", json_of_strings(recalled->rules), "recorded_reason",
        json_of_text(recalled->reason), "verdict", decision->allow ? "allow" : "deny", "rules",
        json_of_rule_ids(decision), "reason", json_of_text(decision->reason), "rests_on", rests_on);
    json_object_update(row, rest);
    rerun->print(row);
}

/* Whether the action that it was owed to would still need --observe. */
static bool is_still_owed(const struct rerun *rerun, const struct action *action)
{
    return action->owed_to.action && (marks_have(&rerun->overlooked, action->owed_to.action) ||
                                      marks_have(&rerun->overlooked, action->parent) ||
                                      marks_have(&rerun->undone, action->owed_to.action));
}

static bool rests_on_pruned(json_t *gaps)
{
    for (size_t i = 0; i < json_array_size(gaps); i++)
        if (string_equal(json_string_value(json_array_get(gaps, i)), PRUNED_GAP))
            return true;
    return false;
}

static bool decide(struct rerun *rerun, const struct past_event *entry,
                   struct recollection *recalled, struct error *err)
{
    struct totals *totals = &rerun->totals;
    const struct action *action = &recalled->action;
    struct ruling ruling = ruling_make(&rerun->pasts, action, &entry->event, entry->arena);
    bool permitted = ruling.decision.allow, owed = action->owed_to.action, uncertain = false;
    /* What only --observe let through stays in the past, since all that followed was judged so. */
    bool runs = action->would_deny || (permitted && !(recalled->held_back && owed));
    bool overlooked = owed || (action->would_deny && !permitted);
    json_auto_t *rests_on = gaps_behind(rerun->gaps, entry, action, &uncertain);
    /* Its session knew more of the past than is left, so the record stands. */
    if (runs != entry->allowed && rests_on_pruned(rests_on)) {
        runs = entry->allowed;
        uncertain = true;
    }
    bool changed = runs != entry->allowed;
    hindsight_verdict(&rerun->pasts, &entry->event, &ruling, runs, overlooked);
    gaps_note_request(rerun->gaps, entry, runs);

    totals->newly_allowed += changed && runs;
    totals->newly_refused += changed && !runs;
    totals->uncertain += json_array_size(rests_on) > 0;
    totals->observed_permitted += action->would_deny && permitted;
    totals->observed_refused += action->would_deny && !permitted;
    const char *type = changed                            ? "change"
                       : action->would_deny && !permitted ? "observed"
                       : uncertain                        ? "uncertain"
                                                          : NULL;
    if (type)
        print_row(rerun, type, entry, recalled, &ruling.decision, rests_on);
    if (overlooked)
        marks_add(&rerun->overlooked, action->id);
    if (changed && !runs)
        marks_add(&rerun->undone, action->id);
    return !changed || disturb(rerun, action->parent, err);
}

static bool take_request(struct rerun *rerun, const struct past_event *entry, struct error *err)
{
    struct recollection recalled = ruling_recall(entry);
    struct action *action = &recalled.action;
    rerun->totals.decisions++;
    if (marks_have(&rerun->undone, action->parent) ||
        marks_have(&rerun->undone, action->continues)) {
        rerun->totals.prevented++;
        marks_add(&rerun->undone, action->id);
        return true;
    }
    if (!is_still_owed(rerun, action))
        action->owed_to.action = 0;
    if (!action->continues || action->fault ||
        !ruling_lets_continue(&rerun->pasts, action, &entry->event, entry->arena))
        return decide(rerun, entry, &recalled, err);
    json_auto_t *none = json_array();
    rerun->totals.newly_allowed++;
    print_row(rerun, "change", entry, &recalled,
              &(struct policy_decision){.allow = true, .reason = "a further round may go ahead"},
              none);
    return disturb(rerun, action->continues, err);
}

static bool take_entry(const struct past_event *entry, void *context, struct error *err)
{
    struct rerun *rerun = context;
    int64_t id = entry->event.request;
    if (entry->event.kind == EVENT_REQUEST)
        return take_request(rerun, entry, err);
    if (!marks_have(&rerun->undone, id)) {
        hindsight_outcome(&rerun->pasts, &entry->event, marks_have(&rerun->overlooked, id));
        gaps_note_outcome(rerun->gaps, entry, marks_have(&rerun->disturbed, id));
    }
    return true;
}

static void conclude(const struct rerun *rerun)
{
    json_auto_t *gaps = gaps_report(rerun->gaps);
    for (size_t i = 0; i < json_array_size(gaps); i++)
        rerun->print(json_array_get(gaps, i));
    const struct totals *totals = &rerun->totals;
    json_auto_t *summary =
        json_pack("{ss sI sI sI sI sI sI sI sI}", "type", "summary", "decisions", totals->decisions,
                  "changed", totals->newly_refused + totals->newly_allowed, "newly_refused",
                  totals->newly_refused, "newly_allowed", totals->newly_allowed, "prevented",
                  totals->prevented, "uncertain", totals->uncertain, "observed_refused",
                  totals->observed_refused, "observed_permitted", totals->observed_permitted);
    rerun->print(summary);
}

bool rerun_history(struct snapshot *snapshot, const struct policy *policy, row_printer *print,
                   struct changes *changes, struct error *err)
{
    struct rerun rerun = {.print = print};
    bool read = hindsight_start(&rerun.pasts, snapshot, policy, err) &&
                (rerun.gaps = gaps_new(snapshot, &rerun.pasts, err)) &&
                snapshot_walk(snapshot, 0, snapshot->last, take_entry, &rerun, err);
    if (read)
        conclude(&rerun);
    *changes = (struct changes){rerun.totals.newly_refused, rerun.totals.newly_allowed};
    gaps_free(rerun.gaps);
    hindsight_end(&rerun.pasts);
    marks_free(&rerun.undone);
    marks_free(&rerun.overlooked);
    marks_free(&rerun.disturbed);
    return read;
}
