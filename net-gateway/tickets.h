/* The gateway's two calls to the broker: to have an action decided, and to report its outcome. */
#pragma once

#include "net-gateway/gateway.h"

/* All zeroes is one that is not waiting. */
struct ticket {
    TAILQ_ENTRY(ticket) link;
    int64_t number;
    bool withdrawn;
    /* The verdict lasts for the call. */
    void (*answer)(struct ticket *ticket, const struct net_verdict *verdict);
};

/* Starts its wait, and returns the number to ask with. */
int64_t ticket_take(struct gateway *gateway, struct ticket *ticket);
void ticket_ask(struct gateway *gateway, struct ticket *ticket, struct net_request *request);
/* For when its client may have gone: it is refused where it would wait for approval. */
void ticket_withdraw(struct gateway *gateway, struct ticket *ticket);
/* Withdraws it and stops waiting. If the action is allowed after all, it is reported as not
 * started. */
void ticket_cancel(struct gateway *gateway, struct ticket *ticket);
/* Returns false if the payload is malformed. */
bool tickets_on_verdict(struct gateway *gateway, struct reader *payload);

void outcome_report(struct gateway *gateway, const struct net_outcome *outcome);

/* Sends all that is queued. */
bool broker_flush(struct gateway *gateway, struct error *err) MUST_CHECK;
