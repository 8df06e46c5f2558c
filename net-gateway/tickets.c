#include "net-gateway/tickets.h"

int64_t ticket_take(struct gateway *gateway, struct ticket *ticket)
{
    TAILQ_INSERT_TAIL(&gateway->tickets, ticket, link);
    ticket->withdrawn = false;
    return ticket->number = ++gateway->last_ticket;
}

void ticket_ask(struct gateway *gateway, struct ticket *ticket, struct net_request *request)
{
    request->ticket = ticket_take(gateway, ticket);
    cleanup_buffer struct buffer payload = {0};
    net_request_put(&payload, request);
    channel_queue(&gateway->broker, MESSAGE_NET_REQUEST, &payload);
}

void ticket_withdraw(struct gateway *gateway, struct ticket *ticket)
{
    if (!ticket->number || ticket->withdrawn)
        return;
    ticket->withdrawn = true;
    queue_message(&gateway->broker, MESSAGE_NET_WITHDRAW, NUMBERS(ticket->number), NULL);
}

static void end_wait(struct gateway *gateway, struct ticket *ticket)
{
    TAILQ_REMOVE(&gateway->tickets, ticket, link);
    ticket->number = 0;
}

void ticket_cancel(struct gateway *gateway, struct ticket *ticket)
{
    ticket_withdraw(gateway, ticket);
    if (ticket->number)
        end_wait(gateway, ticket);
}

bool tickets_on_verdict(struct gateway *gateway, struct reader *payload)
{
    cleanup_arena struct arena arena = {0};
    struct net_verdict verdict;
    if (!net_verdict_read(payload, &verdict, &arena))
        return false;
    struct ticket *ticket = TAILQ_FIRST(&gateway->tickets);
    while (ticket && ticket->number != verdict.ticket)
        ticket = TAILQ_NEXT(ticket, link);
    if (ticket) {
        end_wait(gateway, ticket);
        ticket->answer(ticket, &verdict);
    } else if (verdict.answer == NET_ALLOWED && verdict.action) {
        outcome_report(gateway, &(struct net_outcome){verdict.action, OUTCOME_NOT_STARTED,
                                                      .reason = "the client had gone"});
    }
    return true;
}

void outcome_report(struct gateway *gateway, const struct net_outcome *outcome)
{
    cleanup_buffer struct buffer payload = {0};
    net_outcome_put(&payload, outcome);
    channel_queue(&gateway->outcomes, MESSAGE_NET_OUTCOME, &payload);
}

bool broker_flush(struct gateway *gateway, struct error *err)
{
    return channel_flush(&gateway->outcomes, CHANNEL_WAIT, err) &&
           channel_flush(&gateway->broker, CHANNEL_WAIT, err);
}
