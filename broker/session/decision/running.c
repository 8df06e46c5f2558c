/* The actions that a decider keeps: what they may take in all, and each from its verdict to its
 * end. */
#include "broker/history/inputs.h"
#include "broker/session/decision/decider.h"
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
