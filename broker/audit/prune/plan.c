#include "broker/audit/prune/plan.h"

#include <sys/param.h>

#include "broker/audit/prune/claims.h"
#include "broker/audit/prune/spare.h"
#include "broker/history/encoding.h"
#include "common/clock.h"

/* The last record of the oldest stretch that is all dated before `before`. A date that is yet to
 * come was wrong, and does not end the stretch. */
static bool find_asked_cut(struct history *history, int64_t after, int64_t before, int64_t *cut,
                           struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database,
        "SELECT seq FROM record WHERE seq > ?1 AND +time < ?2 AND seq < coalesce((SELECT seq FROM"
        " record WHERE seq > ?1 AND +time BETWEEN ?2 AND ?3 ORDER BY seq LIMIT 1), 1 << 62)"
        " ORDER BY seq DESC LIMIT 1");
    query_bind_int(&query, after);
    query_bind_int(&query, before);
    query_bind_int(&query, history->simulated_time ? history_now(history)
                                                   : clock_microseconds(CLOCK_REALTIME));
    *cut = query_row(&query) ? query_int(&query, 0) : after;
    return query_done(&query, err);
}

static int64_t yield_to_claims(struct prune_plan *plan, int64_t asked)
{
    while (plan->claims.count && plan->claims.items[plan->claims.count - 1].seq >= asked)
        plan->claims.count--;
    return MAX(plan->claims.count ? plan->claims.items[0].seq : asked, plan->former.through.seq);
}

struct tally {
    struct pruned *pruned;
    VEC(struct field) actions;
    struct arena *arena;
};

static bool tally_record(const struct record *record, void *context, struct error *err)
{
    (void)err;
    struct tally *tally = context;
    if (record->kind < RECORD_ALLOWED)
        return true;
    tally->pruned->event_seq = record->seq;
    tally->pruned->event_clock = record->clock;
    if (record->kind > RECORD_DENIED)
        return true;
    VEC_EACH (action, &tally->actions) {
        if (span_equal(action->name, record->name)) {
            action->value.number++;
            return true;
        }
    }
    vec_push(&tally->actions,
             (struct field){span_of(arena_span(tally->arena, record->name)), value_long(1)});
    return true;
}

/* Leaves the head at the cut. */
static bool sum_up(struct prune_plan *plan, struct history *history, int64_t cut,
                   struct arena *arena, struct error *err)
{
    struct tally tally = {&plan->next, .arena = arena};
    for (size_t i = 0; i < plan->former.actions.record.count; i++)
        vec_push(&tally.actions, plan->former.actions.record.fields[i]);
    bool read =
        history_seek(history, 0, err) && history_advance(history, cut, tally_record, &tally, err);
    plan->next.through = history->head;
    plan->next.actions = record_from_fields(tally.actions.items, tally.actions.count, arena);
    free(tally.actions.items);
    return read;
}

/* Sets whether any of them tells of a session, as seals and earlier prunes do not. */
static bool count_dropped(struct prune_plan *plan, struct history *history,
                          const struct marks *spared, bool *is_worthwhile, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT seq, kind FROM record WHERE seq <= ?");
    query_bind_int(&query, plan->next.through.seq);
    while (query_row(&query)) {
        if (marks_have(spared, query_int(&query, 0)))
            continue;
        int64_t kind = query_int(&query, 1);
        plan->records++;
        plan->actions += kind == RECORD_ALLOWED || kind == RECORD_DENIED;
        plan->sessions += kind == RECORD_SESSION_START;
        *is_worthwhile |= kind >= RECORD_LIMIT;
    }
    return query_done(&query, err);
}

static bool cut_at(struct prune_plan *plan, struct history *history, int64_t cut, int64_t now,
                   struct arena *arena, struct error *err)
{
    CLEANUP(sparing_free) struct sparing sparing = {history, cut, now};
    bool is_worthwhile = false;
    if (!sum_up(plan, history, cut, arena, err) ||
        !history_catch_up(history, spare_for_record, &sparing, err) ||
        !spare_conclude(&sparing, &plan->kept, err) ||
        !count_dropped(plan, history, &sparing.marked, &is_worthwhile, err))
        return false;
    if (!is_worthwhile) {
        plan->next = plan->former;
        plan->kept.count = plan->records = 0;
    }
    return true;
}

bool prune_plan_make(struct prune_plan *plan, struct history *history,
                     const struct prune_request *request, struct arena *arena, struct error *err)
{
    *plan = (struct prune_plan){0};
    int64_t last, asked;
    if (!pruned_read(history, &plan->former, arena, err) ||
        !history_last_seq(history, &last, err) || !history_seek(history, last, err) ||
        !history_read_clock(history, err))
        return false;
    plan->read = history->head;
    plan->next = plan->former;
    int64_t now = history_now(history), done = plan->former.through.seq;
    if (!find_asked_cut(history, done, request->before, &asked, err))
        return false;
    if (asked == done)
        return true;
    if (!claims_gather(plan, history, request, now, arena, err))
        return false;
    int64_t cut = yield_to_claims(plan, asked);
    return cut == done || cut_at(plan, history, cut, now, arena, err);
}

void prune_plan_free(struct prune_plan *plan)
{
    free(plan->kept.items);
    free(plan->claims.items);
    free(plan->policies.items);
    *plan = (struct prune_plan){0};
}
