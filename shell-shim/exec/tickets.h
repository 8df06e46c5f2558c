/* Execs that the broker has been asked about and has not yet settled. */
#pragma once

#include "common/messages/protocol.h"
#include "shell-shim/process/notify.h"

enum ticket_kind {
    TICKET_STOPPED,     /* the new program is stopped, or the process is gone */
    TICKET_EARLY,       /* the kernel is still carrying the exec out */
    TICKET_UNTRACEABLE, /* `call` waits to be refused */
};

struct ticket {
    int64_t number;
    enum ticket_kind kind;
    pid_t pid;
    struct call call;
    bool held; /* it waits for approval, and has not been withdrawn */

    /* For an early one: what was asked, and the broker's reply if that has come. */
    struct buffer request;
    int64_t reply_type;
    struct buffer reply;
};

struct tickets {
    struct channel *broker;
    VEC(struct ticket) open;
    int64_t last_number;
};

/* Sends the request, and returns the ticket's number. */
int64_t tickets_ask(struct tickets *tickets, struct exec_request *request, struct ticket ticket);
/* A ticket's address lasts until the next tickets_ask or tickets_close. */
struct ticket *tickets_find(const struct tickets *tickets, int64_t number);
struct ticket *tickets_find_early(const struct tickets *tickets, pid_t pid);
/* Whether an early ticket asked exactly this. */
bool ticket_asked(const struct ticket *ticket, struct exec_request *request);
void tickets_close(struct tickets *tickets, struct ticket *ticket);
