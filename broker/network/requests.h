/* Takes each of the gateway's requests and MCP calls through its decision to its outcome. A request
 * waits for the shim to report what ended before it; once allowed, it may wait for the disk and for
 * a secret. */
#pragma once

#include <sys/queue.h>

#include "broker/mcp/calls.h"
#include "broker/network/permits.h"
#include "broker/network/secrets/secrets.h"
#include "broker/session/decision/lineage.h"
#include "broker/session/waits.h"

TAILQ_HEAD(request_queue, open_request);

struct requests {
    struct lineages *lineages;
    struct secrets *secrets;
    struct peer *shim;
    struct peer *gateway;
    struct calls *calls;
    struct waits *waits; /* set once the loop has started */

    struct request_queue undecided;
    struct request_queue unapproved; /* which wait for a person */
    struct request_queue held;       /* allowed, but the gateway has not been told */
    struct request_queue running;
    STAILQ_HEAD(, late_verdict) late; /* refusals that the shim is to print first */
    size_t late_count;
    int64_t latest_cut_short; /* of the calls that the broker itself has ended */

    bool rules_read_detected, rules_read_body_bytes;
    struct permits permits;
    struct told {
        unsigned char subject[DIGEST_BYTES];
        int times;
    } told[16];
};

/* Once the first five members are set. */
void requests_init(struct requests *requests);

/* Before a gateway is told that setup. */
void requests_follow_policy(struct requests *requests, const struct gateway_setup *setup);

/* Each handles one type of message, and returns false if it is malformed or out of place. */
bool requests_on_request(struct requests *requests, struct reader *payload);
bool requests_on_call(struct requests *requests, struct reader *payload);
bool requests_on_withdraw(struct requests *requests, struct reader *payload);
bool requests_on_outcome(struct requests *requests, struct reader *payload);

void requests_answer(struct requests *requests, const struct net_verdict *verdict);
/* Answers those that have nothing more to wait for. */
void requests_release(struct requests *requests);
/* After each batch of messages: sends all that is queued, to the gateway and to the shim. */
void requests_send(struct requests *requests);

/* The gateway is gone. Closes its actions with that reason, and will refuse what it had asked. */
void requests_abandon(struct requests *requests, const char *why);
/* The shim is gone too: records those refusals. */
void requests_finish(struct requests *requests);
/* After the history is closed. */
void requests_free(struct requests *requests);
