#include "broker/session/decision/holds.h"

#include <sys/param.h>

#include "broker/config/file_policy.h"
#include "broker/history/encoding.h"
#include "broker/session/decision/ledger.h"
#include "broker/session/decision/ruling.h"
#include "common/clock.h"

/* An approval reaches the other actions of its operation, for as long as any of those runs. */
struct approved_operation {
    struct arena arena;
    const char *operation;
    int64_t id; /* these five are of the action that was approved */
    const char *program;
    const char *subcommand;
    const char *host;
    int64_t parent;
    int64_t prompt;
    bool spans_parent;
};

static bool field_is(const struct action *action, const char *name, const char *text)
{
    struct value field = value_field(action->input, span_of(name));
    return field.type == VALUE_STRING && span_is(field.string, text);
}

static bool is_under_way(const struct decider *decider, const struct approved_operation *approved)
{
    if (approved->spans_parent)
        return decider_running_command(decider, approved->parent);
    VEC_EACH (running, &decider->running) {
        if (field_is(*running, "operation", approved->operation))
            return true;
    }
    return false;
}

/* Whether only installed programs have been started on the way down to it since the action `id`.
 * Any other, such as a hook, is named by its path, and may be the agent's own. */
static bool is_helpers_work(const struct decider *decider, const struct action *action, int64_t id)
{
    while (action->parent > id) {
        if (!(action = decider_running_command(decider, action->parent)))
            return false;
        struct span program = value_field(action->input, SPAN("program")).string;
        if (memchr(program.data, '/', program.size))
            return false;
    }
    return true;
}

/* A push that a hook starts within a push is another one, and so is one to a second host, or
 * over a connection that some other command made. */
static bool reaches(const struct approved_operation *approved, const struct action *action)
{
    if (!field_is(action, "operation", approved->operation))
        return false;
    if (string_equal(action->name, SHELL_EXEC))
        return !field_is(action, "program", approved->program) ||
               !field_is(action, "subcommand", approved->subcommand);
    return !*approved->host ||
           (field_is(action, "host", approved->host) && action->parent == approved->parent);
}

/* Sets the standing to allowed if its operation was approved for those rules. */
static bool find_in_operation(struct decider *decider, const struct action *action,
                              struct standing *standing, struct arena *arena, struct error *err)
{
    *standing = (struct standing){STAND_UNASKED};
    VEC_EACH (approved, &decider->holds.operations) {
        if (!reaches(approved, action) || !is_under_way(decider, approved) ||
            !is_helpers_work(decider, action, approved->id))
            continue;
        struct prompt prompt;
        if (!prompt_read(&decider->history, approved->prompt, &prompt, arena, err))
            return false;
        if (prompt_shows(&prompt, &action->approval.plea) && !(prompt.is_grant && prompt.closed))
            *standing = (struct standing){STAND_ALLOWED, prompt};
    }
    return true;
}

static bool find_standing(struct decider *decider, const struct action *action, int64_t now,
                          struct standing *standing, struct arena *arena, struct error *err)
{
    return find_in_operation(decider, action, standing, arena, err) &&
           (standing->stand == STAND_ALLOWED ||
            standing_find(&decider->history, &action->approval.plea, now, standing, arena, err));
}

static void forget_ended_operations(struct decider *decider)
{
    for (size_t i = decider->holds.operations.count; i-- > 0;) {
        struct approved_operation *approved = &decider->holds.operations.items[i];
        if (is_under_way(decider, approved))
            continue;
        arena_free(&approved->arena);
        vec_remove(&decider->holds.operations, approved);
    }
}

void holds_note_allowed(struct decider *decider, const struct action *action)
{
    if (action->approval.waived.type == VALUE_ABSENT || field_is(action, "operation", ""))
        return;
    VEC_EACH (known, &decider->holds.operations) {
        if (known->prompt == action->approval.prompt &&
            field_is(action, "operation", known->operation))
            return;
    }
    forget_ended_operations(decider);
    struct approved_operation approved = {.id = action->id,
                                          .parent = action->parent,
                                          .prompt = action->approval.prompt,
                                          .spans_parent = action->spans_parent};
    approved.operation = string_field(action->input, "operation", &approved.arena);
    approved.program = string_field(action->input, "program", &approved.arena);
    approved.subcommand = string_field(action->input, "subcommand", &approved.arena);
    approved.host = string_field(action->input, "host", &approved.arena);
    vec_push(&decider->holds.operations, approved);
}

/* Each attempt has an operation and ancestors of its own, so their ids are left out. So is the path
 * of a file if the prompt is about a whole command or rename. */
static struct value lasting_input(struct action *action)
{
    const struct value absent = {0};
    struct arena *arena = &action->arena;
    struct value input = action_stored_input(action);
    if (is_file_action(action->name) && action->body.type != VALUE_ABSENT)
        input = value_with_field(arena, input, SPAN("path"), absent);
    input = value_with_field(arena, input, SPAN("ancestor_ids"), absent);
    return value_with_field(arena, input, SPAN("operation"), absent);
}

static void name_plea(const struct decider *decider, struct action *action, const char *agent)
{
    enum {
        KEY_DIGITS = 32
    };
    struct arena *arena = &action->arena;
    cleanup_buffer struct buffer text = {0};
    buffer_put_string(&text, agent);
    buffer_put_string(&text, decider->facts.workspace);
    action->approval.plea.wide_key = digest_hex(arena, buffer_span(&text), KEY_DIGITS);
    buffer_put_string(&text, action->name);
    encode_value(&text, lasting_input(action));
    if (action->secrets.type != VALUE_ABSENT)
        encode_value(&text, action->secrets);
    if (action->body.type != VALUE_ABSENT)
        encode_value(&text, action->body);
    action->approval.plea.key = digest_hex(arena, buffer_span(&text), KEY_DIGITS);
}

/* The ids are copied, since the policy may be replaced while it waits. */
static void make_plea(const struct decider *decider, struct action *action, const char *agent,
                      const struct policy_decision *asks)
{
    struct arena *arena = &action->arena;
    const char **ids = arena_new(arena, const char *, asks->rule_count);
    bool named = true;
    for (size_t i = 0; i < asks->rule_count; i++) {
        ids[i] = arena_string(arena, asks->rules[i]->id);
        named &= asks->rules[i]->named;
    }
    /* After an edit, "file:line" may be another rule. */
    action->approval.plea.policy = named ? "" : sessions_policy_hash(&decider->facts, arena);
    action->approval.plea.rules = set_from_bytes(ids, asks->rule_count, arena);
    if (!action->approval.plea.key)
        name_plea(decider, action, agent);
}

/* --observe lets through what stays inside, and no answer lets out what follows from that. */
static bool may_need_approval(const struct decider *decider, const struct action *action)
{
    bool observed =
        action->reach == REACH_INSIDE ? decider->observer.active : action->owed_to.action;
    return policy_asks(decider->replay.policy) && !action->fault && !action->continues && !observed;
}

static bool raise_prompt(struct decider *decider, struct action *action,
                         const struct policy_decision *asks, int64_t now, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct approval *approval = &action->approval;
    struct field *descriptions = arena_new(&arena, struct field, asks->rule_count);
    size_t described = 0;
    for (size_t i = 0; i < asks->rule_count; i++) {
        const struct policy_rule *rule = asks->rules[i];
        if (*rule->description)
            descriptions[described++] = (struct field){value_from_bytes(rule->id, &arena).string,
                                                       value_from_bytes(rule->description, &arena)};
    }
    struct value question =
        RECORD_OF(&arena, FIELD("body", action->body),
                  FIELD("descriptions", value_record(descriptions, described)),
                  FIELD("policy", value_string(span_of(approval->plea.policy))),
                  FIELD("reason", value_from_bytes(asks->reason, &arena)),
                  FIELD("rules", approval->plea.rules), FIELD("secrets", action->secrets),
                  FIELD("wide_key", value_string(span_of(approval->plea.wide_key))));
    int64_t seconds = decider->holds.timeout ?: DEFAULT_APPROVAL_SECONDS;
    struct record record = {.kind = RECORD_PROMPT,
                            .session = decider->session,
                            .link = now + seconds * MICROSECONDS_PER_SECOND,
                            .name = span_of(approval->plea.key)};
    bool raised = history_append_value(&decider->history, &record, question, err);
    approval->prompt = record.seq;
    approval->deadline = record.link;
    return raised;
}

static bool append_held(struct decider *decider, struct action *action, struct span input,
                        const struct policy_decision *asks, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer note = {0};
    encode_value(&note, ruling_note(&(struct ruling){*asks}, action, false, &arena));
    struct record record = ledger_next_request(decider, action, RECORD_HELD, input);
    record.note = buffer_span(&note);
    decider->holds.used = true;
    return history_append(&decider->history, &record, err);
}

/* Has it wait, unless the session is at a limit. */
static bool begin_wait(struct decider *decider, struct action *action,
                       const struct standing *standing, struct span input, int64_t now,
                       struct hearing *hearing, struct error *err)
{
    struct approval *approval = &action->approval;
    bool joins = standing->stand == STAND_OPEN;
    int64_t open = 0;
    if (!joins && !prompts_count_open(&decider->history, decider->session, now, &open, err))
        return false;
    if (open >= MOST_OPEN_PROMPTS || decider->holds.waiting.count >= MOST_HELD_ACTIONS) {
        approval->refusal = arena_printf(&action->arena,
                                         "it needs approval, but a session may have only %d "
                                         "unanswered prompts, and %d requests that wait on them",
                                         MOST_OPEN_PROMPTS, MOST_HELD_ACTIONS);
        return true;
    }
    hearing->waits = true;
    approval->prompt = standing->prompt.id;
    approval->deadline = standing->prompt.deadline;
    return (joins || raise_prompt(decider, action, &hearing->asks, now, err)) &&
           append_held(decider, action, input, &hearing->asks, err);
}

/* A single yes is used up here, even if some other rule then refuses. */
static bool apply_answer(struct decider *decider, struct action *action,
                         const struct standing *standing, int64_t now, struct error *err)
{
    struct approval *approval = &action->approval;
    const struct prompt *prompt = &standing->prompt;
    bool allowed = standing->stand == STAND_ALLOWED;
    approval->prompt = prompt->id;
    approval->approver = string_field(prompt->answer, "user", &action->arena);
    if (allowed)
        approval->waived = prompt->rules;
    else
        approval->refusal = standing_reason(standing, now, &action->arena);
    bool closes = allowed ? !prompt->is_grant : standing->stand == STAND_UNANSWERED;
    return !closes || prompt->closed ||
           prompts_append(&decider->history, RECORD_CLOSED, prompt->id, decider->session,
                          (struct value){0}, err);
}

static bool hear(struct decider *decider, struct action *action, struct span input, int64_t now,
                 struct hearing *hearing, struct error *err)
{
    struct standing standing;
    if (!find_standing(decider, action, now, &standing, &action->arena, err))
        return false;
    if (standing.stand > STAND_OPEN)
        return apply_answer(decider, action, &standing, now, err);
    if (action->approval.withdrawn)
        action->approval.refusal = WITHDRAWN;
    hearing->waits = action->approval.held;
    return hearing->waits || !action->on_verdict || action->approval.withdrawn ||
           begin_wait(decider, action, &standing, input, now, hearing, err);
}

bool holds_consult(struct decider *decider, const struct pasts *pasts, struct action *action,
                   const struct policy_event *request, struct span input, struct hearing *hearing,
                   struct arena *arena, struct error *err)
{
    struct approval *approval = &action->approval;
    *hearing = (struct hearing){0};
    if (!approval->held && !may_need_approval(decider, action))
        return true;
    /* An earlier attempt may have been taken back. */
    *approval = (struct approval){approval->held, approval->deadline, approval->plea,
                                  approval->withdrawn, .prompt = approval->plea.prompt};
    hearing->asks = ruling_asks(pasts, action, request, arena);
    if (hearing->asks.only_asks)
        make_plea(decider, action, request->agent, &hearing->asks);
    else if (!approval->held)
        return true;

    if (approval->withdrawn && approval->held)
        approval->refusal = WITHDRAWN;
    else if (!hear(decider, action, input, request->time, hearing, err))
        return false;
    /* The rules that asked may have lapsed, which is no yes. */
    if (approval->refusal && hearing->asks.allow)
        action->fault = approval->refusal;
    return hearing->waits || !approval->held ||
           prompts_append(&decider->history, RECORD_RELEASED, approval->held, decider->session,
                          (struct value){0}, err);
}

bool holds_foresee(struct decider *decider, const struct pasts *pasts, struct action *action,
                   const struct policy_event *request, bool *waits, struct error *err)
{
    action->approval = (struct approval){0};
    *waits = false;
    if (!may_need_approval(decider, action))
        return true;
    struct policy_decision asks = ruling_asks(pasts, action, request, &action->arena);
    if (!asks.only_asks)
        return true;
    make_plea(decider, action, request->agent, &asks);
    struct standing standing;
    if (!find_standing(decider, action, request->time, &standing, &action->arena, err))
        return false;
    *waits = standing.stand <= STAND_OPEN;
    if (standing.stand == STAND_ALLOWED)
        action->approval.waived = standing.prompt.rules;
    else if (!*waits)
        action->approval.refusal = standing_reason(&standing, request->time, &action->arena);
    return true;
}

void holds_add(struct holds *holds, struct action *action)
{
    struct approval *approval = &action->approval;
    if (!approval->held) {
        approval->held = action->id;
        approval->plea.prompt = approval->prompt;
    }
    vec_push(&holds->waiting, action);
    struct action **place = &holds->waiting.items[holds->waiting.count - 1];
    for (; place > holds->waiting.items && place[-1]->approval.held > approval->held; place--)
        place[0] = place[-1];
    *place = action;
    if (holds->on_hold)
        holds->on_hold(holds->context);
}

struct action *holds_take(struct holds *holds, int64_t id)
{
    VEC_EACH (place, &holds->waiting) {
        struct action *action = *place;
        if (action->approval.held != id)
            continue;
        struct action **end = holds->waiting.items + --holds->waiting.count;
        memmove(place, place + 1, (end - place) * sizeof *place);
        return action;
    }
    return NULL;
}

bool holds_have_news(struct decider *decider)
{
    struct holds *holds = &decider->holds;
    int64_t answers, seen = holds->answers_seen, now = history_now(&decider->history);
    struct error ignored;
    if (prompts_latest_answer(&decider->history, &answers, &ignored))
        holds->answers_seen = answers;
    VEC_EACH (action, &holds->waiting) {
        if (now >= (*action)->approval.deadline)
            return true;
    }
    return holds->answers_seen != seen;
}

/* If the history cannot be read, deciding it will refuse it. */
bool holds_is_over(struct decider *decider, const struct action *action)
{
    cleanup_arena struct arena arena = {0};
    struct standing standing;
    struct error ignored;
    return !find_standing(decider, action, history_now(&decider->history), &standing, &arena,
                          &ignored) ||
           standing.stand != STAND_OPEN;
}

void holds_free(struct holds *holds)
{
    VEC_EACH (action, &holds->waiting)
        action_free(*action);
    VEC_EACH (approved, &holds->operations)
        arena_free(&approved->arena);
    free(holds->waiting.items);
    free(holds->operations.items);
    *holds = (struct holds){0};
}
