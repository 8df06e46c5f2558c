#include "broker/network/requests.h"

#include <sys/param.h>

#include "broker/history/encoding.h"
#include "broker/network/describe.h"
#include "broker/session/decision/refusal.h"

enum {
    MOST_REPEATS = 3,
    MOST_LATE_VERDICTS = 1024,
};

/* The `detail` of its action, in whose arena it lives. */
struct open_request {
    TAILQ_ENTRY(open_request) place;
    struct requests *owner;
    struct action *action;
    struct net_request request; /* of a call, only the ticket */
    struct mcp_call *call;      /* or NULL */
    struct secret_use secrets;
    struct waiter waiter; /* for the shim before it is decided, and for the disk after */
    bool needs_disk;
    bool abandoned;
    bool started;
};

struct late_verdict {
    STAILQ_ENTRY(late_verdict) place;
    struct requests *owner;
    struct waiter waiter;
    struct buffer payload;
};

static struct decider *decider_of(const struct requests *requests)
{
    return requests->lineages->decider;
}

void requests_init(struct requests *requests)
{
    TAILQ_INIT(&requests->undecided);
    TAILQ_INIT(&requests->unapproved);
    TAILQ_INIT(&requests->held);
    TAILQ_INIT(&requests->running);
    STAILQ_INIT(&requests->late);
}

void requests_send(struct requests *requests)
{
    waits_send(requests->waits);
    peer_send(requests->gateway);
    peer_send(requests->shim);
}

/* The gateway may have looked at it with only an earlier policy's rules in mind. */
static void check_inspected(const struct requests *requests, struct open_request *open)
{
    if (!open->action->fault && ((open->request.skipped_scan && requests->rules_read_detected) ||
                                 (open->request.skipped_length && requests->rules_read_body_bytes)))
        open->action->fault = "the policy was reloaded while it waited, and now needs a closer "
                              "look at its body; send it again";
}

void requests_follow_policy(struct requests *requests, const struct gateway_setup *setup)
{
    requests->rules_read_detected = setup->rules_read_detected;
    requests->rules_read_body_bytes = setup->rules_read_body_bytes;
    struct open_request *open;
    TAILQ_FOREACH (open, &requests->unapproved, place)
        check_inspected(requests, open);
}

static void record(struct requests *requests, struct action *action, enum outcome outcome,
                   struct value output, const char *reason)
{
    struct decider *decider = decider_of(requests);
    decider_record(decider, action, outcome, output,
                   redact_text(&action->arena, &decider->history.token_key, reason));
}

/* A client that retries without end should not flood its command's stderr. */
static bool is_worth_telling(struct requests *requests, int64_t command, const char *refusal)
{
    cleanup_buffer struct buffer first_line = {0};
    buffer_put_int(&first_line, command);
    buffer_add(&first_line, refusal, strcspn(refusal, "\n"));
    struct told fresh = {0};
    digest(buffer_span(&first_line), fresh.subject);
    struct told *told = &requests->told[fresh.subject[0] % COUNT_OF(requests->told)];
    if (memcmp(told->subject, fresh.subject, sizeof fresh.subject) != 0)
        *told = fresh;
    bool is_due = told->times < MOST_REPEATS;
    told->times += is_due;
    return is_due;
}

/* On the stderr of `command`, unless that is 0. Returns whether it is told. */
static bool tell(struct requests *requests, int64_t command, const char *message)
{
    if (!command || !is_worth_telling(requests, command, message))
        return false;
    queue_message(&requests->shim->channel, MESSAGE_TELL, NUMBERS(command), message);
    return true;
}

/* A tunnel has no other way to say why it did not open. */
static void tell_failure(struct requests *requests, const struct open_request *open,
                         const char *why)
{
    struct arena *arena = &open->action->arena;
    const char *text = arena_printf(arena, "cannot connect to %s: %s",
                                    endpoint_text(open->request.to, 0, arena), why);
    tell(requests, open->action->parent, notice_message(text, arena));
}

bool requests_on_outcome(struct requests *requests, struct reader *payload)
{
    struct reader ahead = *payload;
    int64_t id = reader_int(&ahead);
    struct action *action = decider_running(decider_of(requests), id);
    if (!action && id > 0 && id <= requests->latest_cut_short)
        return true; /* it may have crossed the refusal */
    struct open_request *open = action ? action->detail : NULL;
    struct net_outcome outcome;
    if (!open || !open->started || !net_outcome_read(payload, &outcome, &action->arena))
        return false;
    TAILQ_REMOVE(&requests->running, open, place);
    if (!open->call && !*open->request.scheme && outcome.outcome == OUTCOME_NOT_STARTED)
        tell_failure(requests, open, outcome.reason);
    if (outcome.status == 401)
        secrets_rejected(requests->secrets, &open->secrets);
    struct value output = open->call ? calls_describe_outcome(requests->calls, action, &outcome)
                                     : describe_outcome(action, &outcome);
    record(requests, action, outcome.outcome, output, outcome.reason);
    return true;
}

void requests_answer(struct requests *requests, const struct net_verdict *verdict)
{
    cleanup_secret struct buffer payload = {0};
    net_verdict_put(&payload, verdict);
    channel_queue(&requests->gateway->channel, MESSAGE_NET_VERDICT, &payload);
}

/* Answers an allowed request, which is in no queue. If it cannot start, `open` is freed. */
static void start(struct requests *requests, struct open_request *open)
{
    struct arena *arena = &open->action->arena;
    struct net_verdict verdict = {open->request.ticket, NET_ALLOWED, open->action->id,
                                  .message = ""};
    struct error err;
    if ((!open->needs_disk || syncer_check(&decider_of(requests)->history.syncer, &err)) &&
        secrets_collect(requests->secrets, &open->secrets, &verdict.secrets, arena, &err)) {
        if (open->call)
            verdict.secrets = calls_known_secrets(requests->calls, arena);
        open->started = true;
        TAILQ_INSERT_TAIL(&requests->running, open, place);
        requests_answer(requests, &verdict);
        return;
    }
    requests_answer(requests, &(struct net_verdict){verdict.ticket, NET_FAILED, verdict.action,
                                                    .message = notice_message(err.message, arena)});
    record(requests, open->action, OUTCOME_NOT_STARTED, (struct value){0}, err.message);
    decider_flush(decider_of(requests));
}

static void release(struct requests *requests, struct open_request *open)
{
    if (open->waiter.queue || !secrets_prepare(requests->secrets, &open->secrets))
        return;
    TAILQ_REMOVE(&requests->held, open, place);
    start(requests, open);
}

static void on_disk(struct waiter *waiter)
{
    struct open_request *open = CONTAINER_OF(waiter, struct open_request, waiter);
    struct requests *requests = open->owner;
    release(requests, open);
    peer_send(requests->gateway);
}

void requests_release(struct requests *requests)
{
    for (struct open_request *open = TAILQ_FIRST(&requests->held), *next; open; open = next) {
        next = TAILQ_NEXT(open, place);
        release(requests, open);
    }
}

static void drop_late_verdict(struct requests *requests)
{
    struct late_verdict *late = STAILQ_FIRST(&requests->late);
    STAILQ_REMOVE_HEAD(&requests->late, place);
    requests->late_count--;
    waiter_cancel(&late->waiter);
    buffer_free(&late->payload);
    free(late);
}

static void on_told(struct waiter *waiter)
{
    struct late_verdict *late = CONTAINER_OF(waiter, struct late_verdict, waiter);
    channel_queue(&late->owner->gateway->channel, MESSAGE_NET_VERDICT, &late->payload);
    drop_late_verdict(late->owner);
}

/* `command` is the one to tell directly, or 0. Its client may exit as soon as it is answered. */
static void refuse(struct requests *requests, const struct net_verdict *verdict, int64_t command)
{
    if (requests->late_count == MOST_LATE_VERDICTS || !tell(requests, command, verdict->message)) {
        requests_answer(requests, verdict);
        return;
    }
    struct late_verdict *late = allocate(sizeof *late);
    late->owner = requests;
    wait_for_shim(requests->waits, &late->waiter, on_told);
    net_verdict_put(&late->payload, verdict);
    STAILQ_INSERT_TAIL(&requests->late, late, place);
    requests->late_count++;
}

static const char *suggest_permit(const struct action *action, struct arena *arena)
{
    struct open_request *open = action->detail;
    if (open->call)
        return calls_suggest_permit(open->owner->calls, action, arena);
    return permits_suggest(&open->owner->permits, &open->request, arena);
}

/* NULL unless the gateway has been told to start it. */
static struct open_request *running_call(const struct requests *requests, int64_t id)
{
    const struct action *action = decider_running(decider_of(requests), id);
    struct open_request *open = action ? action->detail : NULL;
    return open && open->call && open->started ? open : NULL;
}

/* The first round may have ended while this one waited for the shim. */
static void decide_further_round(struct requests *requests, struct open_request *open)
{
    struct open_request *first = running_call(requests, open->call->continues);
    if (!first || !calls_continue(open->action, first->action)) {
        action_doubt(open->action, "it is no further round of a call that is running");
        first = NULL;
    }
    struct net_verdict answer = {open->request.ticket, NET_REFUSED};
    bool abandoned = open->abandoned;
    cleanup_arena struct arena arena = {0};
    struct verdict verdict = decider_decide(decider_of(requests), open->action, &arena);
    answer.action = verdict.action;
    answer.message = verdict.refusal;
    if (verdict.allowed) {
        answer.answer = NET_ALLOWED;
        answer.secrets = calls_known_secrets(requests->calls, &arena);
    } else if (first) {
        struct action *action = first->action;
        requests->latest_cut_short = MAX(requests->latest_cut_short, action->id);
        TAILQ_REMOVE(&requests->running, first, place);
        record(requests, action, OUTCOME_EXITED,
               RECORD_OF(&action->arena, FIELD("ok", value_bool(false))),
               "a further round of it was refused");
    }
    if (!abandoned)
        requests_answer(requests, &answer);
}

/* Where a refusal goes, which must be known after that has freed the request. */
struct asker {
    int64_t ticket;
    int64_t to_tell;
    bool abandoned;
};

static struct asker asker_of(const struct open_request *open)
{
    return (struct asker){open->request.ticket, open->request.mute ? open->action->parent : 0,
                          open->abandoned};
}

static void pass_on_refusal(struct requests *requests, struct asker asker,
                            const struct verdict *verdict)
{
    const struct net_verdict refusal = {asker.ticket, NET_REFUSED, verdict->action,
                                        verdict->retry_after, verdict->refusal};
    if (!asker.abandoned)
        refuse(requests, &refusal, asker.to_tell);
}

static void admit(struct requests *requests, struct open_request *open)
{
    /* What a server's request carries has been synced as a call, or is housekeeping. */
    open->needs_disk = !open->request.read_only && !*open->request.server;
    if (open->needs_disk)
        wait_for_disk(requests->waits, &open->waiter, on_disk);
    if (secrets_prepare(requests->secrets, &open->secrets) && !open->needs_disk)
        start(requests, open);
    else
        TAILQ_INSERT_TAIL(&requests->held, open, place);
}

static void on_late_verdict(void *context, const struct verdict *verdict)
{
    struct open_request *open = context;
    struct requests *requests = open->owner;
    TAILQ_REMOVE(&requests->unapproved, open, place);
    if (verdict->allowed)
        admit(requests, open);
    else
        pass_on_refusal(requests, asker_of(open), verdict);
}

static void decide(struct requests *requests, struct open_request *open)
{
    struct action *action = open->action;
    if (open->call && open->call->continues) {
        decide_further_round(requests, open);
        return;
    }
    check_inspected(requests, open);
    action->suggest_permit = suggest_permit;
    action->on_verdict = on_late_verdict;
    action->context = open;
    open->secrets = secrets_use(requests->secrets, &open->request);
    action->secrets = secrets_names(requests->secrets, &open->secrets, &action->arena);

    struct asker asker = asker_of(open);
    cleanup_arena struct arena arena = {0};
    struct verdict verdict = decider_decide(decider_of(requests), action, &arena);
    if (verdict.held) {
        TAILQ_INSERT_TAIL(&requests->unapproved, open, place);
        tell(requests, action->parent, verdict.refusal);
    } else if (verdict.allowed) {
        admit(requests, open);
    } else {
        pass_on_refusal(requests, asker, &verdict);
    }
}

static void decide_first(struct requests *requests)
{
    struct open_request *open = TAILQ_FIRST(&requests->undecided);
    TAILQ_REMOVE(&requests->undecided, open, place);
    waiter_cancel(&open->waiter);
    decide(requests, open);
}

static void on_caught_up(struct waiter *waiter)
{
    decide_first(CONTAINER_OF(waiter, struct open_request, waiter)->owner);
}

static void enqueue(struct requests *requests, struct action *action, bool must_catch_up)
{
    struct open_request *open = action->detail;
    open->owner = requests;
    open->action = action;
    if (!decider_hold(decider_of(requests), action)) {
        decide(requests, open);
        return;
    }
    if (!must_catch_up && TAILQ_EMPTY(&requests->undecided) &&
        !decider_needs_outcomes(decider_of(requests), action)) {
        decide(requests, open);
        return;
    }
    TAILQ_INSERT_TAIL(&requests->undecided, open, place);
    wait_for_shim(requests->waits, &open->waiter, on_caught_up);
}

bool requests_on_request(struct requests *requests, struct reader *payload)
{
    struct action *action = allocate(sizeof *action);
    struct open_request *open = action->detail = arena_new(&action->arena, struct open_request, 1);
    if (!net_request_read(payload, &open->request, &action->arena) ||
        !request_is_sane(&open->request)) {
        action_free(action);
        return false;
    }
    describe_request(action, &open->request, requests->lineages);
    if (open->request.body.size) {
        struct censor censor = calls_censor(requests->calls, &action->arena);
        action->body = describe_body(open->request.body, &censor);
    }
    if (*open->request.server)
        calls_adopt_request(requests->calls, action, &open->request);
    enqueue(requests, action, false);
    return true;
}

bool requests_on_call(struct requests *requests, struct reader *payload)
{
    struct action *action = allocate(sizeof *action);
    struct open_request *open = action->detail = arena_new(&action->arena, struct open_request, 1);
    open->call = arena_new(&action->arena, struct mcp_call, 1);
    if (!mcp_call_read(payload, open->call, &action->arena)) {
        action_free(action);
        return false;
    }
    open->request = net_request_for((struct endpoint){""}, 0);
    open->request.ticket = open->call->ticket;
    calls_describe(requests->calls, action, open->call);
    /* A further round is judged on an input that it does not have yet. */
    enqueue(requests, action, open->call->continues);
    return true;
}

static struct open_request *find_ticket(const struct request_queue *queue, int64_t ticket)
{
    struct open_request *open = TAILQ_FIRST(queue);
    while (open && open->request.ticket != ticket)
        open = TAILQ_NEXT(open, place);
    return open;
}

static void withdraw(struct requests *requests, struct open_request *open)
{
    TAILQ_REMOVE(&requests->unapproved, open, place);
    decider_withdraw(decider_of(requests), open->action->id);
}

bool requests_on_withdraw(struct requests *requests, struct reader *payload)
{
    int64_t ticket = reader_int(payload);
    struct open_request *open = find_ticket(&requests->unapproved, ticket);
    if (open) {
        withdraw(requests, open);
        requests_answer(requests, &(struct net_verdict){ticket, NET_REFUSED,
                                                        .message = "weir: " WITHDRAWN "\n"});
    } else if (policy_asks(decider_of(requests)->replay.policy) &&
               (open = find_ticket(&requests->undecided, ticket))) {
        open->action->approval.withdrawn = true;
    }
    return reader_finished(payload);
}

static void close_all(struct requests *requests, struct request_queue *queue, enum outcome outcome,
                      const char *why)
{
    for (struct open_request *open; (open = TAILQ_FIRST(queue));) {
        TAILQ_REMOVE(queue, open, place);
        waiter_cancel(&open->waiter);
        record(requests, open->action, outcome, (struct value){0}, why);
    }
}

void requests_abandon(struct requests *requests, const char *why)
{
    close_all(requests, &requests->running, OUTCOME_UNKNOWN, why);
    close_all(requests, &requests->held, OUTCOME_NOT_STARTED, why);
    while (!TAILQ_EMPTY(&requests->unapproved))
        withdraw(requests, TAILQ_FIRST(&requests->unapproved));
    while (!STAILQ_EMPTY(&requests->late))
        drop_late_verdict(requests);
    for (struct open_request *open = TAILQ_FIRST(&requests->undecided); open;
         open = TAILQ_NEXT(open, place)) {
        open->abandoned = true;
        if (!open->action->fault)
            open->action->fault = arena_string(&open->action->arena, why);
    }
}

void requests_finish(struct requests *requests)
{
    while (!TAILQ_EMPTY(&requests->undecided))
        decide_first(requests);
}

void requests_free(struct requests *requests)
{
    permits_free(&requests->permits);
}
