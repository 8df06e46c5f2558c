#include "broker/session/decision/decider.h"

#include "broker/history/encoding.h"
#include "broker/history/inputs.h"
#include "broker/session/decision/ledger.h"
#include "broker/session/decision/refusal.h"

static struct pasts pasts_of(struct decider *decider)
{
    return (struct pasts){&decider->history, decider->replay.policy, decider->replay.monitor,
                          decider->counterfactual.replay.monitor};
}

static bool missed_checkpoint(const struct decider *decider)
{
    return replay_missed(&decider->replay) || replay_missed(&decider->counterfactual.replay);
}

static bool append_decision(struct decider *decider, struct action *action, struct span input,
                            struct ruling *ruling, struct arena *arena, struct error *err)
{
    struct record record = ledger_next_request(decider, action, RECORD_DENIED, input);

    struct policy_event event = ledger_event(decider, &record, action);
    struct pasts pasts = pasts_of(decider);
    *ruling = ruling_make(&pasts, action, &event, arena);
    bool twice = ruling->judged_twice, was_allowed = ruling->decision.allow;
    if (missed_checkpoint(decider))
        return replay_fail_to_read(&decider->replay, err);
    observer_amend(&decider->observer, decider->replay.policy, action, ruling, arena);
    ruling->held_back = was_allowed && !ruling->decision.allow;
    bool allowed = ruling->decision.allow || action->would_deny;
    replay_verdict(&decider->replay, event, allowed);

    cleanup_buffer struct buffer note = {0};
    encode_value(&note, ruling_note(ruling, action, decider->observer.active, arena));
    record.note = buffer_span(&note);
    if (allowed)
        record.kind = RECORD_ALLOWED;
    if (!history_append(&decider->history, &record, err))
        return false;
    if (twice)
        counterfactual_verdict(&decider->counterfactual, event, &record);
    return !allowed || ledger_mark_if_overlooked(decider, record.note, err);
}

/* For the action, if it were decided now. */
static struct policy_event next_event(const struct decider *decider, const struct action *action)
{
    struct record record = {.kind = RECORD_DENIED};
    history_stamp(&decider->history, &record);
    return ledger_event(decider, &record, action);
}

/* As ledger_begin. The counterfactual is built only for a verdict that it could change, and without
 * the lock, since that may take long. */
static bool begin_decision(struct decider *decider, struct action *action, struct error *err)
{
    struct counterfactual *past = &decider->counterfactual;
    if (!ledger_begin(decider, err) || !counterfactual_check(past, decider->replay.monitor, err))
        return false;
    if (past->may_differ && !past->replay.monitor) {
        struct policy_event event = next_event(decider, action);
        if (policy_looks_back(decider->replay.policy, &event, &action->arena) &&
            !(ledger_finish(decider, true, err) && counterfactual_build(past, err) &&
              ledger_lock(decider, err)))
            return false;
    }
    return counterfactual_catch_up(past, err) &&
           observer_trace(&decider->observer, &decider->history, action, err);
}

static bool may_continue(struct decider *decider, struct action *action, struct arena *arena)
{
    if (!action->continues || action->fault)
        return false;
    const struct action *first = decider_running(decider, action->continues);
    if (first && first->would_deny)
        return true;
    if (first)
        action->approval.waived = first->approval.waived;
    struct policy_event event = next_event(decider, action);
    struct pasts pasts = pasts_of(decider);
    return ruling_lets_continue(&pasts, action, &event, arena);
}

/* What becomes of an action. */
struct settlement {
    bool imagined; /* set beforehand: nothing is to be recorded or observed */
    bool continued;
    struct hearing hearing;
    struct ruling ruling; /* unless it is continued or waits */
};

static bool imagine(struct decider *decider, struct action *action, struct settlement *settled,
                    struct arena *arena, struct error *err)
{
    struct policy_event event = next_event(decider, action);
    struct pasts pasts = pasts_of(decider);
    pasts.untouched = true;
    if (!holds_foresee(decider, &pasts, action, &event, &settled->hearing.waits, err))
        return false;
    settled->ruling = ruling_make(&pasts, action, &event, arena);
    struct observer uncounted = decider->observer;
    observer_amend(&uncounted, pasts.policy, action, &settled->ruling, arena);
    return !missed_checkpoint(decider) || replay_fail_to_read(&decider->replay, err);
}

static bool append_hold_or_decision(struct decider *decider, struct action *action,
                                    struct span input, struct settlement *settled,
                                    struct arena *arena, struct error *err)
{
    if (settled->imagined)
        return imagine(decider, action, settled, arena, err);
    struct policy_event event = next_event(decider, action);
    struct pasts pasts = pasts_of(decider);
    if (!holds_consult(decider, &pasts, action, &event, input, &settled->hearing, arena, err))
        return false;
    if (missed_checkpoint(decider))
        return replay_fail_to_read(&decider->replay, err);
    return settled->hearing.waits ||
           append_decision(decider, action, input, &settled->ruling, arena, err);
}

/* Commits what it sets. It starts again if a checkpoint lets it down. */
static bool settle(struct decider *decider, struct action *action, struct settlement *settled,
                   struct arena *arena, struct error *err)
{
    enum {
        MOST_ATTEMPTS = 20
    };
    cleanup_buffer struct buffer input = {0};
    input_encode(&input, action->name, action_stored_input(action));
    if (!settled->imagined && !action->approval.held &&
        !log_room_admit(&decider->log_room, &decider->history, input.size, err))
        return false;
    for (int attempt = 1;; attempt++) {
        bool begun = begin_decision(decider, action, err);
        settled->continued =
            begun && may_continue(decider, action, arena) && !missed_checkpoint(decider);
        bool written = settled->continued ||
                       (begun && append_hold_or_decision(decider, action, buffer_span(&input),
                                                         settled, arena, err));
        bool again = begun && !written && missed_checkpoint(decider) && attempt < MOST_ATTEMPTS;
        decider->history.database.is_awaited = true;
        bool committed = ledger_finish(decider, written, err);
        decider->history.database.is_awaited = false;
        if (!again)
            return committed;
    }
}

static struct verdict let_run(struct decider *decider, struct action *action,
                              const struct policy_decision *decision)
{
    observer_note_allowed(&decider->observer, action);
    vec_push(&decider->running, action);
    decider->running_commands += string_equal(action->name, SHELL_EXEC);
    holds_note_allowed(decider, action);
    return (struct verdict){.allowed = true,
                            .action = action->id,
                            .refusal = "",
                            .rules = decision->rules,
                            .rule_count = decision->rule_count};
}

static struct verdict let_wait(struct decider *decider, struct action *action,
                               const struct policy_decision *asks, struct arena *arena)
{
    holds_add(&decider->holds, action);
    int64_t left = action->approval.deadline - history_now(&decider->history);
    return (struct verdict){.held = true,
                            .needs_approval = true,
                            .action = action->id,
                            .refusal = waiting_message(action, left, arena),
                            .reason = asks->reason,
                            .rules = asks->rules,
                            .rule_count = asks->rule_count};
}

static struct verdict refusal_of(const struct action *action, const struct ruling *ruling,
                                 struct arena *arena)
{
    return (struct verdict){
        .action = action->id,
        .retry_after = seconds_until_retry(&ruling->decision),
        .refusal = refusal_message(action, ruling, arena),
        .reason = arena_string(arena, ruling->decision.reason),
        .rules = ruling->decision.rules,
        .rule_count = ruling->decision.rule_count,
    };
}

static void settle_or_refuse(struct decider *decider, struct action *action,
                             struct settlement *settled, struct arena *arena)
{
    struct error err;
    action->fault = action->fault ?: decider->fault;
    if (settle(decider, action, settled, arena, &err))
        return;
    action->id = 0;
    action->fault = arena_string(&action->arena, err.message);
    action->would_deny = false;
    *settled = (struct settlement){.ruling = {{.reason = action->fault}}};
}

struct verdict decider_foresee(struct decider *decider, struct action *action, struct arena *arena)
{
    decider_hold(decider, action);
    struct settlement settled = {.imagined = true};
    settle_or_refuse(decider, action, &settled, arena);
    if (settled.ruling.decision.allow || action->would_deny)
        return (struct verdict){.allowed = true, .refusal = ""};
    struct verdict verdict = refusal_of(action, &settled.ruling, arena);
    verdict.needs_approval = settled.hearing.waits;
    return verdict;
}

/* Sets `*kept` if the action now runs or waits. If not, the caller frees it. */
static struct verdict judge(struct decider *decider, struct action *action, bool *kept,
                            struct arena *arena)
{
    struct settlement settled = {0};
    settle_or_refuse(decider, action, &settled, arena);
    const struct policy_decision *decision = &settled.ruling.decision;
    *kept = !settled.continued && (settled.hearing.waits || decision->allow || action->would_deny);
    if (settled.continued)
        return (struct verdict){.allowed = true, .action = action->continues, .refusal = ""};
    if (settled.hearing.waits)
        return let_wait(decider, action, &settled.hearing.asks, arena);
    struct verdict verdict =
        *kept ? let_run(decider, action, decision) : refusal_of(action, &settled.ruling, arena);
    verdict.needs_approval = settled.hearing.asks.only_asks && !action->approval.waived.type;
    if (action->run && decider->runs.on_verdict)
        decider->runs.on_verdict(decider->runs.context, action, &verdict);
    return verdict;
}

struct verdict decider_decide(struct decider *decider, struct action *action, struct arena *arena)
{
    decider_hold(decider, action);
    bool kept;
    struct verdict verdict = judge(decider, action, &kept, arena);
    if (!kept)
        action_free(action);
    return verdict;
}

/* Takes an action that has been waiting. */
static void decide_again(struct decider *decider, struct action *action)
{
    cleanup_arena struct arena arena = {0};
    bool kept;
    struct verdict verdict = judge(decider, action, &kept, &arena);
    if (!verdict.held && !action->approval.withdrawn)
        action->on_verdict(action->context, &verdict);
    if (!kept)
        action_free(action);
}

void decider_withdraw(struct decider *decider, int64_t id)
{
    struct action *action = holds_take(&decider->holds, id);
    if (!action)
        return;
    action->approval.withdrawn = true;
    decide_again(decider, action);
}

/* The newest goes first, as the likeliest to have someone still listening for it. Returns whether
 * any has stopped waiting. A verdict's callback may withdraw others. */
static bool review_each(struct decider *decider)
{
    struct holds *holds = &decider->holds;
    bool released = false;
    int64_t before = INT64_MAX;
    for (size_t i = holds->waiting.count; i-- > 0;) {
        struct action *action = i < holds->waiting.count ? holds->waiting.items[i] : NULL;
        if (!action || action->approval.held >= before || !holds_is_over(decider, action))
            continue;
        before = action->approval.held;
        size_t count = holds->waiting.count;
        decide_again(decider, holds_take(holds, before));
        released |= holds->waiting.count < count;
    }
    return released;
}

/* One that is approved may bring the rest of its operation with it. */
void decider_review(struct decider *decider)
{
    while (review_each(decider))
        continue;
}

bool decider_needs_outcomes(const struct decider *decider, struct action *action)
{
    size_t ancestors = 0;
    for (const struct action *above = action; (above = decider_running(decider, above->parent));)
        ancestors++;
    struct policy_event event = next_event(decider, action);
    return ancestors < decider->running_commands ||
           policy_looks_back(decider->replay.policy, &event, &action->arena);
}
