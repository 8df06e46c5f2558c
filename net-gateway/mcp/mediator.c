#include "net-gateway/mcp/mediator.h"

#include "common/clock.h"
#include "net-gateway/mcp/known_secrets.h"

struct question {
    TAILQ_ENTRY(question) link;
    struct ticket ticket;
    struct mediator *mediator;
};

static bool scrub(void *context, struct span text, struct buffer *out)
{
    const struct mediator *mediator = context;
    if (!mediator->gateway->known_secrets)
        return false;
    size_t before = out->size;
    known_secrets_scrub(mediator->gateway, text, out);
    if (!span_equal(span_after(buffer_span(out), before), text))
        return true;
    buffer_resize(out, before);
    return false;
}

static void forget(struct question *question)
{
    ticket_cancel(question->mediator->gateway, &question->ticket);
    TAILQ_REMOVE(&question->mediator->questions, question, link);
    free(question);
}

static void on_verdict(struct ticket *ticket, const struct net_verdict *verdict)
{
    struct question *question = CONTAINER_OF(ticket, struct question, ticket);
    struct mediator *mediator = question->mediator;
    forget(question);
    known_secrets_note(mediator->gateway, verdict);
    conversation_answer(mediator->conversation, verdict);
    mediator->wake(mediator);
}

static int64_t new_ticket(struct mediator *mediator)
{
    struct question *question = allocate(sizeof *question);
    *question = (struct question){.ticket.answer = on_verdict, .mediator = mediator};
    TAILQ_INSERT_TAIL(&mediator->questions, question, link);
    return ticket_take(mediator->gateway, &question->ticket);
}

static void ask_call(void *context, struct mcp_call *call)
{
    struct mediator *mediator = context;
    call->ticket = new_ticket(mediator);
    call->local = mediator->local;
    cleanup_buffer struct buffer payload = {0};
    mcp_call_put(&payload, call);
    channel_queue(&mediator->gateway->broker, MESSAGE_MCP_CALL, &payload);
}

static void ask_tools(void *context, struct mcp_tools *tools)
{
    struct mediator *mediator = context;
    tools->ticket = new_ticket(mediator);
    cleanup_buffer struct buffer payload = {0};
    mcp_tools_put(&payload, tools);
    channel_queue(&mediator->gateway->broker, MESSAGE_MCP_TOOLS, &payload);
}

static void withdraw(void *context, int64_t ticket)
{
    struct mediator *mediator = context;
    struct question *question = mediator->conversation ? TAILQ_FIRST(&mediator->questions) : NULL;
    while (question && question->ticket.number != ticket)
        question = TAILQ_NEXT(question, link);
    if (question)
        ticket_withdraw(mediator->gateway, &question->ticket);
}

void mediator_withdraw_all(struct mediator *mediator)
{
    struct question *question;
    TAILQ_FOREACH (question, &mediator->questions, link)
        ticket_withdraw(mediator->gateway, &question->ticket);
}

static void report_outcome(void *context, const struct net_outcome *outcome)
{
    struct mediator *mediator = context;
    mediator->has_reported = true;
    outcome_report(mediator->gateway, outcome);
}

void mediator_open(struct mediator *mediator, struct conversation_settings settings)
{
    const struct gateway_setup *setup = &mediator->gateway->setup;
    settings.link_hosts = setup->network.link_hosts;
    settings.rules_read_results = setup->rules_read_results;
    TAILQ_INIT(&mediator->questions);
    LIST_INSERT_HEAD(&mediator->gateway->mediators, mediator, link);
    mediator->conversation =
        conversation_new((struct conversation_host){mediator, mediator->to_server,
                                                    mediator->to_client, mediator->remark, ask_call,
                                                    ask_tools, report_outcome, scrub, withdraw},
                         settings);
    mediator_tick(mediator);
}

void mediator_tick(struct mediator *mediator)
{
    mediator->last_tick = steady_milliseconds() / 1000;
    conversation_tick(mediator->conversation, mediator->last_tick - mediator->seconds_skipped);
}

void mediator_skip_tick(struct mediator *mediator)
{
    int64_t now = steady_milliseconds() / 1000;
    mediator->seconds_skipped += now - mediator->last_tick;
    mediator->last_tick = now;
}

void mediator_close(struct mediator *mediator)
{
    if (!mediator->conversation)
        return;
    LIST_REMOVE(mediator, link);
    conversation_free(take_pointer(&mediator->conversation));
    struct question *next = TAILQ_FIRST(&mediator->questions);
    for (struct question *question; (question = next);) {
        next = TAILQ_NEXT(question, link);
        forget(question);
    }
}

void mediators_follow_policy(struct gateway *gateway)
{
    struct mediator *mediator;
    LIST_FOREACH (mediator, &gateway->mediators, link) {
        conversation_follow_policy(mediator->conversation, gateway->setup.rules_read_results);
        mediator->wake(mediator);
    }
}
