#include "broker/audit/ui/budgets.h"

#include <sys/param.h>

#include "broker/audit/ui/dial.h"
#include "broker/authoring/hindsight/hindsight.h"
#include "broker/history/pruned.h"
#include "broker/history/reading/sift.h"
#include "broker/history/terms.h"
#include "common/clock.h"

enum {
    USUAL_RECORDS = 10000, /* that a chart covers, unless it is asked for a session or a time */
    MOST_RECORDS = 200000,
    MOST_POLICIES = 8,
    MOST_DIALS = 100,
    RESOLUTION = 500,
};

/* A policy that was in force, and has budgets that no later one has. */
struct regime {
    struct policy *policy;
    struct monitor *monitor;
    struct lookbacks lookbacks; /* of its dials */
};

struct chart {
    const struct extract *extract;
    struct snapshot snapshot;
    struct arena arena;
    struct pruned pruned;
    struct record first, last;
    int64_t end;  /* on the history's clock */
    bool is_live; /* it ends now, while a session runs */
    bool starts_late, partial;
    struct pace pace;
    VEC(struct regime) regimes;
    VEC(struct dial) dials;
    struct {
        json_t *rules; /* an object, with the ids of those policies' rules as its keys */
        int64_t record;
    } seen;
};

static void chart_free(struct chart *chart)
{
    VEC_EACH (dial, &chart->dials)
        dial_free(dial);
    VEC_EACH (regime, &chart->regimes) {
        monitor_free(regime->monitor);
        policy_free(regime->policy);
    }
    free(chart->dials.items);
    free(chart->regimes.items);
    json_decref(chart->seen.rules);
    arena_free(&chart->arena);
    snapshot_close(&chart->snapshot);
}

static bool take_id(sqlite3_stmt *row, void *id, struct error *err)
{
    (void)err;
    *(int64_t *)id = sqlite3_column_int64(row, 0);
    return true;
}

/* What follows an action, up to the next, may be its outcome. */
static bool find_last(struct chart *chart, int64_t action, struct error *err)
{
    struct history *history = &chart->snapshot.history;
    cleanup_query struct query query = query_start(
        &history->database,
        "SELECT seq - 1 FROM record WHERE seq > ? AND +kind IN (5, 6) ORDER BY seq LIMIT 1");
    query_bind_int(&query, action);
    int64_t seq = query_row(&query) ? query_int(&query, 0) : chart->snapshot.last;
    return query_done(&query, err) && history_get(history, seq, &chart->last, &chart->arena, err);
}

/* From the first action of the selection to just before the first after it. `first.seq` stays 0 if
 * it has none. */
static bool find_stretch(struct chart *chart, struct finder *finder, const struct selection *asked,
                         struct error *err)
{
    const struct selection selection = {asked->sessions, .since = asked->since,
                                        .until = asked->until};
    struct page page = {chart->pruned.through.seq, chart->snapshot.last + 1, .most = 1};
    int64_t first = 0, last = 0, running;
    if (!finder_walk(finder, &selection, page, take_id, &first, err))
        return false;
    page.newest_first = true;
    if (!finder_walk(finder, &selection, page, take_id, &last, err))
        return false;
    if (!first || !last)
        return true;
    int64_t most = asked->since || asked->sessions.count ? MOST_RECORDS : USUAL_RECORDS;
    chart->starts_late = last - first > most;
    if (!history_get(&chart->snapshot.history, MAX(first, last - most), &chart->first,
                     &chart->arena, err) ||
        !find_last(chart, last, err) ||
        !database_run(&finder->database,
                      "SELECT count(*) FROM open_session WHERE seq NOT IN _killed", &running, err))
        return false;
    /* While a session runs, it matters what has lapsed since its last record. */
    int64_t now = MIN(clock_microseconds(CLOCK_REALTIME), asked->until ?: INT64_MAX);
    bool is_open = running && chart->last.seq == chart->snapshot.last;
    chart->is_live = is_open && now != asked->until;
    chart->end = chart->last.clock + (is_open ? MAX(now - chart->last.time, 0) : 0);
    chart->pace = (struct pace){chart->first.clock, chart->first.time - chart->first.clock,
                                2 * (chart->last.seq - chart->first.seq) / RESOLUTION,
                                (chart->end - chart->first.clock) / RESOLUTION};
    return true;
}

/* Takes `policy`. */
static void add_regime(struct chart *chart, struct policy *policy)
{
    struct gauges gauges = policy_gauges(policy, &chart->arena);
    struct lookbacks all = policy_lookbacks(policy, &chart->arena);
    struct regime regime = {policy, monitor_new(policy), {all.items}};
    bool *is_used = arena_new(&chart->arena, bool, monitor_formula_count(regime.monitor));
    VEC_EACH (gauge, &gauges) {
        if (json_object_get(chart->seen.rules, gauge->rule->id))
            continue;
        chart->partial |= chart->dials.count == MOST_DIALS;
        if (chart->dials.count < MOST_DIALS) {
            vec_push(&chart->dials, (struct dial){gauge, policy, regime.monitor, &chart->pace});
            is_used[gauge->formula] = true;
        }
    }
    const struct policy_rule *rule;
    for (size_t i = 0; (rule = policy_rule_at(policy, i)); i++)
        json_object_set_new_nocheck(chart->seen.rules, rule->id, json_true());
    VEC_EACH (lookback, &all) {
        if (is_used[lookback->formula])
            regime.lookbacks.items[regime.lookbacks.count++] = *lookback;
    }
    vec_push(&chart->regimes, regime);
}

static bool is_wanted(const struct selection *selection, const char *session)
{
    return !selection->sessions.count || list_contains(&selection->sessions, session);
}

/* Those that sessions had in the stretch, latest first. */
static bool load_policies(struct chart *chart, const struct selection *selection, struct error *err)
{
    struct history *history = &chart->snapshot.history;
    cleanup_query struct query query = query_start(
        &history->database,
        "SELECT name, json_extract(body, '$.policy'), json_extract(body, '$.terms') FROM record"
        " WHERE seq IN (SELECT seq FROM record INDEXED BY record_marker WHERE kind <= 4"
        "   AND kind IN (2, 3) AND seq <= ?2 AND (seq >= ?1 OR name IN (SELECT name FROM record"
        "     WHERE seq IN (SELECT session FROM record WHERE seq BETWEEN ?1 AND ?2))))"
        " AND (+kind = 3 OR session > 0) ORDER BY seq DESC");
    query_bind_int(&query, chart->first.seq);
    query_bind_int(&query, chart->last.seq);
    json_auto_t *tried = json_object();
    while (query_row(&query) && json_object_size(tried) < MOST_POLICIES) {
        cleanup_arena struct arena arena = {0};
        struct past_session session = {.id = arena_span(&arena, query_bytes(&query, 0)),
                                       .policy = arena_span(&arena, query_bytes(&query, 1)),
                                       .terms = arena_span(&arena, query_bytes(&query, 2))};
        const char *key = arena_printf(&arena, "%s %s", session.policy, session.terms);
        if (!is_wanted(selection, session.id) || !extract_has_session(chart->extract, session.id) ||
            json_object_get(tried, key))
            continue;
        json_object_set_new_nocheck(tried, key, json_true());
        struct policy *policy = terms_load_policy(history, &session, err);
        if (policy)
            add_regime(chart, policy);
        else if (history->database.damaged)
            return false;
        chart->partial |= !policy;
    }
    return query_done(&query, err);
}

static void meet_request(struct chart *chart, const struct regime *regime,
                         const struct past_event *entry)
{
    const bool *reached = NULL;
    VEC_EACH (dial, &chart->dials) {
        if (dial->policy != regime->policy || (!dial->gauge->has_key && entry->allowed))
            continue;
        if (dial->gauge->has_key && !extract_has_action(chart->extract, entry->record->seq))
            continue;
        reached = reached ?: policy_formulas_reached(regime->policy, &entry->event, entry->arena);
        if (!reached[dial->gauge->formula])
            continue;
        struct value id = value_string(span_of(dial->gauge->rule->id));
        struct value rules =
            entry->allowed ? (struct value){0} : value_field(entry_note(entry), SPAN("rules"));
        dial_on_request(dial, &entry->event,
                        rules.type == VALUE_SET && value_set_contains(&rules, &id), entry->arena);
    }
}

static bool may_count(const struct regime *regime, const struct dial *dial,
                      const struct policy_event *event)
{
    VEC_EACH (lookback, &regime->lookbacks) {
        if (lookback->formula == dial->gauge->formula && lookback_matches(lookback, event))
            return true;
    }
    return false;
}

static void observe(struct chart *chart, const struct regime *regime,
                    const struct past_event *entry)
{
    const struct policy_event *event = &entry->event;
    struct policy_event verdict = *event;
    if (event->kind == EVENT_REQUEST && entry->record->seq >= chart->first.seq)
        meet_request(chart, regime, entry);
    monitor_observe(regime->monitor, event);
    if (event->kind == EVENT_REQUEST) {
        verdict = verdict_event(*event, entry->allowed);
        monitor_observe(regime->monitor, &verdict);
    }
    VEC_EACH (dial, &chart->dials) {
        if (dial->policy == regime->policy &&
            (may_count(regime, dial, event) || may_count(regime, dial, &verdict)))
            dial_on_event(dial, event);
    }
}

static bool visit_entry(const struct past_event *entry, void *context, struct error *err)
{
    (void)err;
    struct chart *chart = context;
    if (entry->record->seq <= chart->seen.record)
        return true;
    chart->seen.record = entry->record->seq;
    VEC_EACH (dial, &chart->dials)
        dial_advance(dial, entry->event.time);
    if (entry->record->seq >= chart->first.seq)
        chart->pace.wall_offset = entry->record->time - entry->record->clock;
    VEC_EACH (regime, &chart->regimes) {
        if (regime->lookbacks.count)
            observe(chart, regime, entry);
    }
    return true;
}

/* First the windows that reach back from the stretch, and then the stretch. */
static bool read_events(struct chart *chart, struct error *err)
{
    cleanup_vec VEC(struct lookback) wanted = {0};
    VEC_EACH (regime, &chart->regimes) {
        VEC_EACH (lookback, &regime->lookbacks)
            vec_push(&wanted, *lookback);
    }
    if (!snapshot_sift(&chart->snapshot, &chart->first,
                       (struct lookbacks){wanted.items, wanted.count}, visit_entry, chart, err))
        return false;
    bool has_keys = false;
    VEC_EACH (dial, &chart->dials)
        has_keys |= dial->gauge->has_key;
    /* Only the requests that come to a gauge tell its keys. */
    vec_push(&wanted, (struct lookback){.kind = has_keys ? EVENT_REQUEST : EVENT_DENIED,
                                        .input = value_record(NULL, 0)});
    VEC_EACH (lookback, &wanted)
        lookback->horizon = chart->last.clock - chart->first.clock;
    const struct record after = {chart->last.seq + 1, .clock = chart->last.clock};
    chart->seen.record = chart->first.seq - 1;
    return snapshot_sift(&chart->snapshot, &after, (struct lookbacks){wanted.items, wanted.count},
                         visit_entry, chart, err);
}

json_t *budgets_chart(struct finder *finder, const struct selection *selection,
                      const struct extract *extract, struct error *err)
{
    CLEANUP(chart_free) struct chart chart = {extract, .seen.rules = json_object()};
    if (!snapshot_open(&chart.snapshot, finder->database.path, err) ||
        !pruned_read(&chart.snapshot.history, &chart.pruned, NULL, err) ||
        !find_stretch(&chart, finder, selection, err))
        return NULL;
    if (!chart.first.seq)
        return json_pack("{s[] sn sn sb}", "budgets", "from", "to", "partial", false);
    if (!load_policies(&chart, selection, err) || (chart.dials.count && !read_events(&chart, err)))
        return NULL;
    json_t *budgets = json_array();
    int64_t lapse = INT64_MAX;
    VEC_EACH (dial, &chart.dials) {
        dial_finish(dial, chart.end, budgets);
        lapse = MIN(lapse, dial_next_lapse(dial));
        chart.partial |=
            dial->dropped_lines ||
            pruned_reaches(&chart.pruned, NULL, chart.first.clock, dial->gauge->window);
    }
    int64_t to = chart.last.time + chart.end - chart.last.clock;
    json_t *holds =
        chart.is_live && lapse < INT64_MAX ? json_integer((lapse - chart.end) / 1000 + 1) : NULL;
    return json_pack("{so so* so so sb sb}", "budgets", budgets, "holds_for", holds, "from",
                     json_of_time(chart.first.time), "to", json_of_time(MAX(to, chart.first.time)),
                     "starts_late", chart.starts_late, "partial", chart.partial);
}
