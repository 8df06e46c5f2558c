#include "broker/session/decision/ledger.h"

#include "broker/history/encoding.h"
#include "broker/history/index/index.h"
#include "broker/history/inputs.h"
#include "broker/history/seal/seals.h"
#include "broker/session/decision/ruling.h"

struct policy_event ledger_event(const struct decider *decider, const struct record *record,
                                 const struct action *action)
{
    struct policy_event event = event_of(record);
    event.action = action->name;
    event.agent = action->agent ?: decider->facts.agent;
    event.session = decider->facts.id;
    event.input = action->input;
    return event;
}

struct record ledger_next_request(const struct decider *decider, struct action *action,
                                  enum record_kind kind, struct span input)
{
    struct record record = {.kind = kind,
                            .session = decider->session,
                            .link = action->parent,
                            .name = span_of(action->name),
                            .body = input};
    history_stamp(&decider->history, &record);
    action->id = record.seq;
    return record;
}

bool ledger_mark_if_overlooked(struct decider *decider, struct span note, struct error *err)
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
    struct record record =
        ledger_next_request(decider, action, RECORD_ALLOWED, buffer_span(&input));
    record.note = buffer_span(&note);
    struct policy_event event = ledger_event(decider, &record, action);
    monitor_observe(decider->replay.monitor, &event);
    replay_verdict(&decider->replay, event, true);
    return history_append(&decider->history, &record, err) &&
           ledger_mark_if_overlooked(decider, record.note, err);
}

static bool append_ending(struct decider *decider, const struct ending *ending, struct error *err)
{
    if (ending->action->witnessed && !append_witnessed(decider, ending->action, err))
        return false;
    cleanup_buffer struct buffer body = {0};
    if (ending->kind == RECORD_RESPONSE)
        encode_value(&body, ending->action->stored_output.type ? ending->action->stored_output
                                                               : ending->output);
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
    struct policy_event event = ledger_event(decider, &record, ending->action);
    event.output = ending->output;
    monitor_observe(decider->replay.monitor, &event);
    return history_append(&decider->history, &record, err);
}

static bool lock_history(struct decider *decider, struct error *err)
{
    return replay_prepare(&decider->replay, err) &&
           history_lock(&decider->history, replay_record, &decider->replay, err);
}

bool ledger_lock(struct decider *decider, struct error *err)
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

bool ledger_begin(struct decider *decider, struct error *err)
{
    counterfactual_refresh(&decider->counterfactual);
    return ledger_lock(decider, err);
}

static void forget_endings(struct decider *decider)
{
    VEC_EACH (ending, &decider->endings)
        action_free(ending->action);
    decider->endings.count = 0;
}

bool ledger_finish(struct decider *decider, bool written, struct error *err)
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
    bool written = ledger_begin(decider, err) && history_set_clock(history, err) &&
                   sessions_close_killed(history, replay_record, &decider->replay, err) &&
                   sessions_start(history, &decider->facts, &session, err);
    if (!ledger_finish(decider, written, err))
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
    if (!ledger_finish(decider, ledger_begin(decider, err) && save_checkpoints(decider, err), err))
        return false;
    const struct policy *former = decider->replay.policy;
    use_policy(decider, policy);
    bool written = ledger_begin(decider, err) &&
                   sessions_change_policy(&decider->history, decider->session, facts, err);
    if (!ledger_finish(decider, written, err)) {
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
        ledger_begin(decider, err) &&
        (!decider->holds.used || prompts_refuse_held(&decider->history, decider->session,
                                                     replay_record, &decider->replay, err)) &&
        sessions_end(&decider->history, decider->session,
                     (struct session_end){status, decider->ended_by, decider->end_cause}, err) &&
        save_checkpoints(decider, err);
    return ledger_finish(decider, written, err) ||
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

bool decider_append(struct decider *decider, struct record *record, struct value body,
                    struct error *err)
{
    record->session = decider->session;
    bool written =
        ledger_begin(decider, err) && history_append_value(&decider->history, record, body, err);
    return ledger_finish(decider, written, err);
}

void decider_seal(struct decider *decider)
{
    struct history *history = &decider->history;
    struct error ignored;
    if (!history->has_unsealed)
        return;
    ledger_finish(decider,
                  ledger_begin(decider, &ignored) &&
                      seals_append(history, decider->session, &ignored),
                  &ignored);
}

void decider_flush(struct decider *decider)
{
    struct error ignored;
    bool overdue = replay_checkpoint_overdue(&decider->replay) ||
                   replay_checkpoint_overdue(&decider->counterfactual.replay);
    if (decider->endings.count || overdue)
        ledger_finish(decider,
                      ledger_begin(decider, &ignored) &&
                          (!overdue || save_checkpoints(decider, &ignored)),
                      &ignored);
    if (overdue) /* if saving has spent the monitor, no decision need wait for the next */
        (void)!replay_prepare(&decider->replay, &ignored);
    log_room_check(&decider->log_room, &decider->history, 0);
    index_extend(&decider->history);
}
