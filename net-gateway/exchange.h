/* One action: a request and its response, or a tunnel. The client's protocol fills `upload` and
 * empties `download`; once it is allowed, a carrier does the opposite. */
#pragma once

#include "net-gateway/connection.h"
#include "net-gateway/inspect/inspect.h"
#include "net-gateway/secrets/sieve.h"

enum {
    /* Either side of a stream may send no more until it has had an answer. */
    PAUSE_MILLISECONDS = 250
};

enum exchange_stage {
    STAGE_NEW,
    STAGE_GATHERING, /* as much of the body as the decision needs */
    STAGE_WAITING,   /* for the verdict */
    STAGE_ADMITTING, /* it is allowed as HTTP, and waits to be as MCP */
    STAGE_CARRYING,
    STAGE_SIEVING, /* the carrier has brought all of the response */
    STAGE_OVER,    /* `download` has all that it will get, and `upload` is discarded */
};

/* It does nothing until it is advanced, which is only once its exchange is allowed. */
struct carrier {
    void (*advance)(struct carrier *carrier);
    void (*free)(struct carrier *carrier);
};

/* What the client is sent. Its headers say nothing of framing, but where it has no body. */
struct reply {
    int status; /* 0 until there is a head */
    const char *phrase;
    struct headers headers;
    struct headers trailers;
    bool has_body;
    int64_t length; /* or UNKNOWN_LENGTH */
    bool is_own;
    bool broken; /* what `download` has is not all of it */
};

struct exchange {
    struct connection *connection;
    struct arena arena;
    enum exchange_stage stage;
    struct request request; /* unset for a tunnel */
    struct inspection inspection;
    bool is_tunnel;
    bool is_websocket;
    bool wants_trailers;
    bool expects_continue;

    bool upload_ended;
    struct queue upload;
    size_t gathered; /* its share of the gateway's count */
    /* Runs while bytes are held that wait for more: first of the upload, then of the download. */
    struct event *patience;
    int64_t seen; /* how many had come when it was started */
    bool impatient;

    struct ticket ticket;
    int refusal_status;
    struct net_outcome outcome; /* so far. Its action is 0 unless it is still to be reported */
    struct scrubber *scrubber;  /* NULL unless its host has secrets, or its proxy a login */
    struct carrier *carrier;
    struct direct *direct;        /* NULL unless it is the agent's own MCP */
    struct secret_values secrets; /* from its verdict, while it is being admitted */

    struct reply reply;
    struct sieve sieve;
    struct queue download;
    bool download_ended; /* but the upload of a tunnel may go on */
};

/* For the client's protocol: */

struct exchange *exchange_new(struct connection *connection);
/* Once `request` is set. */
void exchange_begin(struct exchange *exchange);
void exchange_begin_tunnel(struct exchange *exchange);
/* The request is faulty, with an error from fail_http. It is refused, or broken off if too late. */
void exchange_reject(struct exchange *exchange, const struct error *err);
/* After any change to its queues, and whenever the connection is woken. */
void exchange_advance(struct exchange *exchange);
bool exchange_has_room(const struct exchange *exchange);
/* Whether the head of `reply` is final, and may be sent. */
bool exchange_has_head(const struct exchange *exchange);
/* Whether a client that waits to be asked for the body should be asked. */
bool exchange_wants_body(const struct exchange *exchange);
/* Takes NULL too. Whatever is unfinished is reported as given up by the client. */
void exchange_free(struct exchange *exchange);

/* For carriers: */

const char *exchange_scheme(const struct exchange *exchange);
/* Moves at most `room` bytes out of `upload`, and counts them. Returns how many. */
size_t exchange_take_upload(struct exchange *exchange, void *out, size_t room);
/* Reports the outcome, if that is not done yet. */
void exchange_report(struct exchange *exchange, bool complete, const char *reason);
void exchange_complete(struct exchange *exchange);
/* The client gets `status` and the message, or a broken reply if it has had the head. */
void exchange_fail(struct exchange *exchange, int status, const char *message);
/* Nothing more goes into `download`. */
void exchange_end(struct exchange *exchange);
/* Sets `impatient` once `seen` has stayed the same for so long. */
void exchange_await_more(struct exchange *exchange, int64_t seen, int milliseconds);

/* Whether the gateway itself reads the response's body. */
bool exchange_carries_mcp(const struct exchange *exchange);
