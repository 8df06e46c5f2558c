/* A conversation, joined to the broker. Whoever embeds one carries its messages. */
#pragma once

#include "mcp-proxy/conversation.h"
#include "net-gateway/tickets.h"

struct mediator {
    struct gateway *gateway;
    /* As the conversation's host has them, with the mediator for their context. */
    void (*to_server)(void *mediator, way_id way, struct span message);
    void (*to_client)(void *mediator, way_id way, struct span message);
    void (*remark)(void *mediator, struct span text);
    void (*wake)(struct mediator *mediator); /* after a verdict */
    bool local;                              /* the server runs in a sandbox of its own */

    struct conversation *conversation;
    bool has_reported; /* an outcome, since this was last cleared */
    TAILQ_HEAD(, question) questions;
    int64_t last_tick;
    int64_t seconds_skipped;
    LIST_ENTRY(mediator) link;
};

/* Once the first six members are set. It adds what the gateway's settings say. */
void mediator_open(struct mediator *mediator, struct conversation_settings settings);
/* The client has hung up, so nothing is to wait for approval. */
void mediator_withdraw_all(struct mediator *mediator);
void mediator_tick(struct mediator *mediator);
/* In place of that: the time since the last tick counts against no timeout. */
void mediator_skip_tick(struct mediator *mediator);
/* Also for one that was not opened. */
void mediator_close(struct mediator *mediator);

/* After the gateway's setup has changed with the policy. */
void mediators_follow_policy(struct gateway *gateway);
