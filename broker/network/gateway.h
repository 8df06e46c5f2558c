/* The gateway's process: started when it is first needed, and again after a failure. */
#pragma once

#include "broker/session/watch.h"
#include "common/messages/protocol.h"

struct gateway_calls {
    /* Each gets `context`. `greet` queues the first message to a new process. */
    bool (*greet)(void *context, struct error *err);
    /* If it fails, the process is ended. */
    bool (*on_message)(void *context, struct message *message, struct error *err);
    void (*on_end)(void *context, const char *why);
    void (*after_messages)(void *context);
    void *context;
};

struct gateway {
    struct gateway_calls calls;
    struct event_base *base;
    struct peer peer; /* whose channel starts closed */
    /* Outcomes have a channel of their own, which is not watched for a moment after a request. A
     * quick one then wakes nobody, and shares the commit of the next decision. */
    struct peer outcomes;
    struct event *outcomes_due;
    bool outcomes_wait;
    int64_t waiting_since; /* in microseconds */
    pid_t pid;             /* or 0 */
    bool is_used;          /* it has been given a socket */
    int failures;          /* in a row. The owner resets it when some work has been done */
};

/* Starts it ahead of the first connection, if that has not come. */
void gateway_expect_tls(struct gateway *gateway);
/* Takes the sockets, and queues them with a message. They are closed if there can be no gateway. */
void gateway_hand_over(struct gateway *gateway, const int *sockets, size_t count,
                       enum message_type type, const struct buffer *payload);
/* Handles all the outcomes that it has sent so far. */
void gateway_catch_up(struct gateway *gateway);
/* Takes its last reports, for at most 2 seconds, and ends it. */
void gateway_stop(struct gateway *gateway);
