#include "broker/history/monitor/counterfactual.h"

#include <sys/param.h>

/* Within a string of canonical JSON, these quotes would be escaped. */
bool note_is_overlooked(struct span note)
{
    return span_find(note, SPAN("\"would_deny\":true")) || span_find(note, SPAN("\"owed_to\":"));
}

static int64_t horizon_of(const struct monitor *monitor)
{
    int64_t horizon = 0;
    for (size_t formula = 0; formula < monitor_formula_count(monitor); formula++)
        horizon = MAX(horizon, monitor_formula_horizon(monitor, formula));
    return horizon;
}

bool counterfactual_check(struct counterfactual *past, const struct monitor *monitor,
                          struct error *err)
{
    if (past->may_differ || monitor_formula_count(monitor) == 0)
        return true;
    struct history *history = past->replay.history;
    cleanup_query struct query query =
        query_start(&history->database,
                    "SELECT max(m.seq), max(coalesce(e.clock, ?)) FROM record m INDEXED BY"
                    " record_marker LEFT JOIN record e ON e.kind <= 4 AND e.kind = 4 AND e.name ="
                    " m.name WHERE m.kind <= 4 AND m.kind = 0 AND m.seq > ?");
    query_bind_int(&query, history->head.clock);
    query_bind_int(&query, past->ruled_out);
    int64_t latest = query_row(&query) ? query_int(&query, 0) : 0;
    past->may_differ = latest && history->head.clock - query_int(&query, 1) <= horizon_of(monitor);
    if (latest && !past->may_differ)
        past->ruled_out = latest;
    return query_done(&query, err);
}

static void swap_heads(struct counterfactual *past)
{
    struct head own = past->head;
    past->head = past->replay.history->head;
    past->replay.history->head = own;
}

bool counterfactual_build(struct counterfactual *past, struct error *err)
{
    swap_heads(past);
    bool built = replay_prepare(&past->replay, err);
    swap_heads(past);
    return built;
}

void counterfactual_refresh(struct counterfactual *past)
{
    struct error ignored;
    if (past->replay.monitor && !counterfactual_build(past, &ignored))
        replay_discard(&past->replay);
}

bool counterfactual_catch_up(struct counterfactual *past, struct error *err)
{
    struct history *history = past->replay.history;
    if (!past->replay.monitor || past->head.seq == history->head.seq)
        return true;
    swap_heads(past);
    bool read = history_catch_up(history, replay_record, &past->replay, err);
    swap_heads(past);
    return read;
}

void counterfactual_verdict(struct counterfactual *past, struct policy_event request,
                            const struct record *record)
{
    replay_verdict(&past->replay, request,
                   record->kind == RECORD_ALLOWED && !note_is_overlooked(record->note));
    past->head = past->replay.history->head;
}

bool counterfactual_checkpoint(struct counterfactual *past, struct error *err)
{
    return !past->replay.monitor ||
           (counterfactual_catch_up(past, err) && replay_checkpoint(&past->replay, err));
}
