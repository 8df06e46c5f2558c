#include "broker/audit/prune/claims.h"

#include "broker/audit/export/cursor.h"
#include "broker/history/encoding.h"
#include "broker/history/sessions.h"
#include "common/clock.h"
#include "common/order.h"
#include "common/text/text.h"
#include "policy-lang/explain/reliance.h"

enum {
    /* A policy that was in force within so many days may be again. No window is longer. */
    LATELY_DAYS = 30
};

static const int64_t LATELY = (int64_t)LATELY_DAYS * 24 * 60 * 60 * MICROSECONDS_PER_SECOND;

struct window {
    int64_t horizon;
    const char *rule;
    const char *owner; /* the policy, in words */
};

static void widen(struct window *longest, const struct policy *policy, const char *owner,
                  struct arena *arena)
{
    cleanup_arena struct arena scratch = {0};
    struct lookbacks lookbacks = policy_lookbacks(policy, &scratch);
    VEC_EACH (lookback, &lookbacks) {
        if (lookback->horizon > longest->horizon)
            *longest =
                (struct window){lookback->horizon, arena_string(arena, lookback->rule->id), owner};
    }
}

static const char *policy_named_in(struct span body, struct arena *arena)
{
    struct value facts = decode_value(body, arena);
    return arena_printf(arena, "%s%s", string_field(facts, "policy", arena),
                        string_field(facts, "terms", arena));
}

/* A session that has no end on record counts, whether it runs or was killed. */
static bool widen_to_recorded(struct window *longest, struct prune_plan *plan,
                              struct history *history, int64_t now, struct arena *arena,
                              struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database,
        "SELECT json_extract(body, '$.policy'), json_extract(body, '$.terms'), name, max(seq)"
        " FROM record l INDEXED BY record_marker WHERE kind <= 4 AND kind IN (2, 3)"
        " AND (+kind = 3 OR session > 0) AND NOT EXISTS (SELECT 1 FROM record WHERE kind <= 4"
        " AND kind = 4 AND name = l.name AND clock < ?) GROUP BY 1, 2 ORDER BY 4 DESC");
    query_bind_int(&query, now - LATELY);
    while (query_row(&query)) {
        const struct past_session session = {.policy = arena_span(arena, query_bytes(&query, 0)),
                                             .terms = arena_span(arena, query_bytes(&query, 1))};
        const char *owner =
            arena_printf(arena, "the policy of session %.*s", SPAN_ARG(query_bytes(&query, 2)));
        vec_push(&plan->policies, arena_printf(arena, "%s%s", session.policy, session.terms));
        struct policy *policy = terms_load_policy(history, &session, err);
        if (!policy && history->database.damaged)
            return false;
        if (policy)
            widen(longest, policy, owner, arena);
        else if (longest->horizon < LATELY)
            *longest = (struct window){
                LATELY, "?", arena_printf(arena, "%s, which this Weir cannot load,", owner)};
        policy_free(policy);
    }
    sort_strings(&plan->policies);
    return query_done(&query, err);
}

bool claims_miss(const struct prune_plan *plan, const struct record *record)
{
    if (record->kind != RECORD_SESSION_START && !(record->kind == RECORD_POLICY && record->session))
        return false;
    cleanup_arena struct arena arena = {0};
    const char *name = policy_named_in(record->body, &arena);
    return !plan->policies.count || !bsearch(&name, plan->policies.items, plan->policies.count,
                                             sizeof name, order_strings_at);
}

static bool claim_for_windows(struct prune_plan *plan, struct history *history,
                              const struct policy *present, int64_t now, struct arena *arena,
                              struct error *err)
{
    struct window longest = {-1};
    if (present)
        widen(&longest, present, "the present policy", arena);
    if (!widen_to_recorded(&longest, plan, history, now, arena, err))
        return false;
    if (!longest.rule)
        return true;
    cleanup_buffer struct buffer length = {0};
    text_add_duration(&length, seconds_rounded_up(longest.horizon));
    struct claim claim = {"window", longest.rule,
                          arena_printf(arena, "the rule %s in %s looks back %s", longest.rule,
                                       longest.owner, length.data)};
    if (!history_seq_until(history, now - longest.horizon, &claim.seq, err))
        return false;
    vec_push(&plan->claims, claim);
    return true;
}

/* A running session may come back to any of its commands: nothing shows which have left a process
 * behind. */
static bool claim_for_sessions(struct prune_plan *plan, struct history *history,
                               struct arena *arena, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT seq, name FROM record WHERE seq IN open_session");
    while (query_row(&query)) {
        if (!sessions_is_running(history, query_int(&query, 0)))
            continue;
        const char *id = arena_span(arena, query_bytes(&query, 1));
        vec_push(&plan->claims,
                 (struct claim){"session", id,
                                arena_printf(arena, "session %s is still running", id),
                                query_int(&query, 0) - 1});
    }
    return query_done(&query, err);
}

static bool claim_for_export(struct prune_plan *plan, struct history *history,
                             const char *state_root, struct arena *arena, struct error *err)
{
    struct cursor_place place;
    if (!cursors_furthest_behind(state_root, history->database.path, &place, arena, err))
        return false;
    vec_push(&plan->claims,
             (struct claim){"export", place.destination,
                            arena_printf(arena,
                                         "it has yet to be sent to %s; send it, or give that up "
                                         "with `weir log export --endpoint URL --forget`",
                                         place.destination),
                            place.seq - 1});
    return true;
}

static int order_claims(const void *first, const void *second)
{
    const struct claim *a = first, *b = second;
    return ORDER(a->seq, b->seq);
}

bool claims_gather(struct prune_plan *plan, struct history *history,
                   const struct prune_request *request, int64_t now, struct arena *arena,
                   struct error *err)
{
    if (!claim_for_windows(plan, history, request->policy, now, arena, err) ||
        !claim_for_sessions(plan, history, arena, err) ||
        (request->state_root && !claim_for_export(plan, history, request->state_root, arena, err)))
        return false;
    if (plan->claims.count)
        qsort(plan->claims.items, plan->claims.count, sizeof(struct claim), order_claims);
    return true;
}
