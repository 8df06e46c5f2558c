#include "broker/session/decider.h"

#include "broker/history/encoding.h"
#include "broker/history/index/index.h"
#include "broker/history/inputs.h"
#include "broker/history/seals.h"
#include "broker/session/refusal.h"
#include "common/order.h"

void action_free(struct action *action)
{
    if (action->holder)
        action->holder->held_bytes -= action->held_bytes;
    arena_free(&action->arena);
    free(action);
}

void action_doubt(struct action *action, const char *why)
{
    action->fault = arena_printf(&action->arena, "it cannot be verified: %s", why);
}

static struct policy_event own_event(const struct decider *decider, const struct record *record,
                                     const struct action *action)
{
    struct policy_event event = event_of(record);
    event.action = action->name;
    event.agent = action->agent ?: decider->facts.agent;
    event.session = decider->facts.id;
    event.input = action->input;
    return event;
}

static struct value as_stored(struct value value, struct value stored)
{
    return stored.type == VALUE_ABSENT ? value : stored;
}

static bool mark_if_overlooked(struct decider *decider, struct span note, struct error *err)
{
    return !note_is_overlooked(note) ||
           sessions_mark_overlooking(&decider->history, decider->session, decider->facts.id, err);
}

static bool append_witnessed(struct decider *decider, struct action *action, struct error *err)
{
    if (!observer_trace(&decider->observer, &decider->history, action, err))
        return false;
    cleanup_buffer struct buffer input = {0}, note = {0};
    input_encode(&input, action->name, action->input);
    encode_value(&note, ruling_note(&(struct ruling){{.allow = true}}, action,
                                    decider->observer.active, &action->arena));
    struct record record = {.kind = RECORD_ALLOWED,
                            .session = decider->session,
                            .link = action->parent,
                            .name = span_of(action->name),
                            .body = buffer_span(&input),
                            .note = buffer_span(&note)};
    history_stamp(&decider->history, &record);
    action->id = record.seq;
    struct policy_event event = own_event(decider, &record, action);
    monitor_observe(decider->replay.monitor, &event);
    replay_verdict(&decider->replay, event, true);
    return history_append(&decider->history, &record, err) &&
           mark_if_overlooked(decider, record.note, err);
}

static bool append_ending(struct decider *decider, const struct ending *ending, struct error *err)
{
    if (ending->action->witnessed && !append_witnessed(decider, ending->action, err))
        return false;
    cleanup_buffer struct buffer body = {0};
    if (ending->kind == RECORD_RESPONSE)
        encode_value(&body, as_stored(ending->output, ending->action->stored_output));
    cleanup_buffer struct buffer note = {0};
    struct arena *arena = &ending->action->arena;
    if (*ending->reason)
        encode_value(&note,
                     RECORD_OF(arena, FIELD("reason", value_from_bytes(ending->reason, arena))));
    struct record record = {.kind = ending->kind,
                            .session = decider->session,
                            .link = ending->action->id,
                            .body = buffer_span(&body),
                            .note = buffer_span(&note)};
    history_stamp(&decider->history, &record);
    struct policy_event event = own_event(decider, &record, ending->action);
    event.output = ending->output;
    monitor_observe(decider->replay.monitor, &event);
    return history_append(&decider->history, &record, err);
}

static bool lock_history(struct decider *decider, struct error *err)
{
    return replay_prepare(&decider->replay, err) &&
           history_lock(&decider->history, replay_record, &decider->replay, err);
}

/* Takes the history's lock, learns what other sessions have done, and writes what has ended. */
static bool take_lock(struct decider *decider, struct error *err)
{
    decider->locked = lock_history(decider, err);
    /* A prune spares a running session, but may overtake one that is starting. */
    if (!decider->locked && err->code == ESTALE) {
        history_abandon(&decider->history);
        replay_discard(&decider->replay);
        decider->locked = lock_history(decider, err);
    }
    if (!decider->locked)
        return false;
    VEC_EACH (ending, &decider->endings) {
        if (!append_ending(decider, ending, err))
            return false;
    }
    return true;
}

static bool begin(struct decider *decider, struct error *err)
{
    counterfactual_refresh(&decider->counterfactual);
    return take_lock(decider, err);
}

static void forget_endings(struct decider *decider)
{
    VEC_EACH (ending, &decider->endings)
        action_free(ending->action);
    decider->endings.count = 0;
}

/* Follows every begin. `written` is whether all since then has succeeded. */
static bool finish(struct decider *decider, bool written, struct error *err)
{
    if (written && history_commit(&decider->history, err)) {
        forget_endings(decider);
        return true;
    }
    history_abandon(&decider->history);
    if (decider->locked) { /* the monitors may have seen what is now not recorded */
        replay_discard(&decider->replay);
        replay_discard(&decider->counterfactual.replay);
    }
    return false;
}

bool decider_open(struct decider *decider, const char *history_path, struct error *err)
{
    return history_open(&decider->history, history_path, err);
}

/* The monitors are built when they are next needed. */
static void use_policy(struct decider *decider, const struct policy *policy)
{
    struct history *history = &decider->history;
    replay_discard(&decider->replay);
    replay_discard(&decider->counterfactual.replay);
    decider->replay = (struct replay){.history = history, .policy = policy};
    decider->counterfactual = (struct counterfactual){
        .replay = {.history = history, .policy = policy, .counterfactual = true}};
}

bool decider_start(struct decider *decider, const struct session_facts *facts,
                   const struct policy *policy, struct error *err)
{
    struct history *history = &decider->history;
    decider->facts = *facts;
    decider->facts.policy = policy;
    use_policy(decider, policy);
    int64_t session = 0;
    bool written = begin(decider, err) && history_set_clock(history, err) &&
                   sessions_close_killed(history, replay_record, &decider->replay, err) &&
                   sessions_start(history, &decider->facts, &session, err);
    if (!finish(decider, written, err))
        return false;
    decider->session = session;
    decider->observer = (struct observer){facts->observes, facts->server, .calls_read = session};
    return true;
}

static bool save_checkpoints(struct decider *decider, struct error *err)
{
    return replay_checkpoint(&decider->replay, err) &&
           counterfactual_checkpoint(&decider->counterfactual, err);
}

bool decider_change_policy(struct decider *decider, const struct session_facts *facts,
                           const struct policy *policy, struct error *err)
{
    /* The conditions that both policies have go on from these checkpoints. */
    if (!finish(decider, begin(decider, err) && save_checkpoints(decider, err), err))
        return false;
    const struct policy *former = decider->replay.policy;
    use_policy(decider, policy);
    bool written = begin(decider, err) &&
                   sessions_change_policy(&decider->history, decider->session, facts, err);
    if (!finish(decider, written, err)) {
        use_policy(decider, former);
        return false;
    }
    decider->facts = *facts;
    return true;
}

static bool end_session(struct decider *decider, int status, struct error *err)
{
    while (decider->running.count)
        decider_record(decider, decider->running.items[decider->running.count - 1], OUTCOME_UNKNOWN,
                       (struct value){0}, "");
    bool written =
        begin(decider, err) &&
        (!decider->holds.used || prompts_refuse_held(&decider->history, decider->session,
                                                     replay_record, &decider->replay, err)) &&
        sessions_end(&decider->history, decider->session,
                     (struct session_end){status, decider->ended_by, decider->end_cause}, err) &&
        save_checkpoints(decider, err);
    return finish(decider, written, err) ||
           fail_within(err, "the end of the session is not recorded");
}

bool decider_end(struct decider *decider, int status, struct error *err)
{
    bool ended = !decider->session || end_session(decider, status, err);
    if (ended && decider->session)
        index_extend(&decider->history);
    forget_endings(decider);
    holds_free(&decider->holds);
    free(decider->endings.items);
    free(decider->running.items);
    replay_discard(&decider->replay);
    replay_discard(&decider->counterfactual.replay);
    observer_free(&decider->observer);
    history_begin_to_close(&decider->history);
    return ended;
}

bool decider_close(struct decider *decider, int status, struct error *err)
{
    struct error late;
    bool ended = decider_end(decider, status, err);
    return history_close(&decider->history, ended ? err : &late) && ended;
}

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
    struct record record = {.kind = RECORD_DENIED,
                            .session = decider->session,
                            .link = action->parent,
                            .name = span_of(action->name),
                            .body = input};
    history_stamp(&decider->history, &record);
    action->id = record.seq;

    struct policy_event event = own_event(decider, &record, action);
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
    return !allowed || mark_if_overlooked(decider, record.note, err);
}

/* For the action, if it were decided now. */
static struct policy_event next_event(const struct decider *decider, const struct action *action)
{
    struct record record = {.kind = RECORD_DENIED};
    history_stamp(&decider->history, &record);
    return own_event(decider, &record, action);
}

/* As begin. The counterfactual is built only for a verdict that it could change, and without the
 * lock, since that may take long. */
static bool begin_decision(struct decider *decider, struct action *action, struct error *err)
{
    struct counterfactual *past = &decider->counterfactual;
    if (!begin(decider, err) || !counterfactual_check(past, decider->replay.monitor, err))
        return false;
    if (past->may_differ && !past->replay.monitor) {
        struct policy_event event = next_event(decider, action);
        if (policy_looks_back(decider->replay.policy, &event, &action->arena) &&
            !(finish(decider, true, err) && counterfactual_build(past, err) &&
              take_lock(decider, err)))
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

bool decider_hold(struct decider *decider, struct action *action)
{
    decider->held_bytes += action->arena.size - action->held_bytes;
    action->holder = decider;
    action->held_bytes = action->arena.size;
    if (decider->held_bytes <= MOST_HELD_BYTES)
        return true;
    action->fault = arena_printf(&action->arena,
                                 "this session's unfinished commands and requests fill the %d MiB "
                                 "that Weir has for them; let some of them end",
                                 MOST_HELD_BYTES >> 20);
    return false;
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
    input_encode(&input, action->name, as_stored(action->input, action->stored_input));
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
        bool committed = finish(decider, written, err);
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

static int compare_with_id(const void *id, const void *item)
{
    int64_t wanted = *(const int64_t *)id, found = (*(struct action *const *)item)->id;
    return ORDER(wanted, found);
}

static struct action **place_of(const struct decider *decider, int64_t id)
{
    if (decider->running.count == 0)
        return NULL;
    return bsearch(&id, decider->running.items, decider->running.count,
                   sizeof *decider->running.items, compare_with_id);
}

struct action *decider_running(const struct decider *decider, int64_t id)
{
    struct action **place = place_of(decider, id);
    return place ? *place : NULL;
}

struct action *decider_running_command(const struct decider *decider, int64_t id)
{
    struct action *action = decider_running(decider, id);
    return action && string_equal(action->name, SHELL_EXEC) ? action : NULL;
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

bool decider_look_up_command(struct decider *decider, int64_t id, struct action *found,
                             struct error *err)
{
    struct record record = {0};
    if (id > 0 && id <= decider->history.head.seq &&
        !history_get(&decider->history, id, &record, &found->arena, err))
        return false;
    if (record.kind != RECORD_ALLOWED || record.session != decider->session ||
        !span_is(record.name, SHELL_EXEC))
        return fail(err, "it descends from a command that this session did not allow");
    found->id = id;
    found->parent = record.link;
    found->agent = agent_in_note(record.note, &found->arena);
    found->input = input_decode(&record, &found->arena);
    return true;
}

void decider_record(struct decider *decider, struct action *action, enum outcome outcome,
                    struct value output, const char *reason)
{
    static const enum record_kind kinds[] = {[OUTCOME_EXITED] = RECORD_RESPONSE,
                                             [OUTCOME_NOT_STARTED] = RECORD_FAILED,
                                             [OUTCOME_UNKNOWN] = RECORD_UNKNOWN};
    struct action **place = place_of(decider, action->id);
    struct action **end = decider->running.items + --decider->running.count;
    decider->running_commands -= string_equal(action->name, SHELL_EXEC);
    memmove(place, place + 1, (end - place) * sizeof *place);
    if (!*reason && action->limit_hit)
        reason = action->limit_hit;
    vec_push(&decider->endings,
             (struct ending){action, kinds[outcome], output, arena_string(&action->arena, reason)});
}

bool decider_append(struct decider *decider, struct record *record, struct value body,
                    struct error *err)
{
    record->session = decider->session;
    bool written =
        begin(decider, err) && history_append_value(&decider->history, record, body, err);
    return finish(decider, written, err);
}

void decider_witness(struct decider *decider, struct action *action, struct value output)
{
    action->witnessed = true;
    if (decider_hold(decider, action)) {
        vec_push(&decider->endings, (struct ending){action, RECORD_RESPONSE, output, ""});
        return;
    }
    decider->fault = "an access to a file could not be recorded; start a new session";
    action_free(action);
}

void decider_seal(struct decider *decider)
{
    struct history *history = &decider->history;
    struct error ignored;
    if (!history->has_unsealed)
        return;
    finish(decider, begin(decider, &ignored) && seals_append(history, decider->session, &ignored),
           &ignored);
}

void decider_flush(struct decider *decider)
{
    struct error ignored;
    bool overdue = replay_checkpoint_overdue(&decider->replay) ||
                   replay_checkpoint_overdue(&decider->counterfactual.replay);
    if (decider->endings.count || overdue)
        finish(decider,
               begin(decider, &ignored) && (!overdue || save_checkpoints(decider, &ignored)),
               &ignored);
    log_room_check(&decider->log_room, &decider->history, 0);
    index_extend(&decider->history);
}
