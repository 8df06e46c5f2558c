#include "shell-shim/exec/tickets.h"

int64_t tickets_ask(struct tickets *tickets, struct exec_request *request, struct ticket ticket)
{
    request->ticket = ticket.number = ++tickets->last_number;
    exec_request_put(&ticket.request, request);
    channel_queue(tickets->broker, MESSAGE_EXEC, &ticket.request);
    if (ticket.kind != TICKET_EARLY)
        buffer_free(&ticket.request);
    vec_push(&tickets->open, ticket);
    return ticket.number;
}

struct ticket *tickets_find(const struct tickets *tickets, int64_t number)
{
    VEC_EACH (ticket, &tickets->open) {
        if (ticket->number == number)
            return ticket;
    }
    return NULL;
}

struct ticket *tickets_find_early(const struct tickets *tickets, pid_t pid)
{
    VEC_EACH (ticket, &tickets->open) {
        if (ticket->kind == TICKET_EARLY && ticket->pid == pid)
            return ticket;
    }
    return NULL;
}

bool ticket_asked(const struct ticket *ticket, struct exec_request *request)
{
    cleanup_buffer struct buffer encoded = {0};
    request->ticket = ticket->number;
    exec_request_put(&encoded, request);
    return span_equal(buffer_span(&encoded), buffer_span(&ticket->request));
}

void tickets_close(struct tickets *tickets, struct ticket *ticket)
{
    buffer_free(&ticket->request);
    buffer_free(&ticket->reply);
    vec_remove(&tickets->open, ticket);
}
