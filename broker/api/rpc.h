/* A JSON-RPC 2.0 server on the session's event loop, with one message on each line. It knows no
 * method but `cancel`. What one client does, or fails to do, holds up no other. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "broker/api/wire.h"
#include "common/arena.h"

/* One call, from its request until its reply, which frees it. */
struct rpc {
    void *context; /* the server's */
    json_t *id;
    json_t *params; /* an object */
    /* A method that replies later sets this. It is called at most once, when the client cancels or
     * is gone, and the call must then reply, at once or soon. */
    void (*on_cancel)(struct rpc *rpc);
    /* If set, is called when the client has read all that was sent. See rpc_is_backed_up. */
    void (*on_drained)(struct rpc *rpc);
    void *detail; /* for the method */
    struct arena arena;
    int64_t origin; /* its connection's */

    /* For call_ids.h. `member` is "result" or "error". */
    void (*on_reply)(struct rpc *rpc, const char *member, json_t *value);
    void *listener;
    bool shared;

    const struct rpc_method *method;
    struct rpc_client *client; /* NULL once it is gone */
    TAILQ_ENTRY(rpc) link;
};

/* A table ends with an entry without a name. */
struct rpc_method {
    const char *name;
    /* Replies, now or later. Or it returns false, having done nothing, for invalid parameters. */
    bool (*start)(struct rpc *rpc, struct error *err);
};

/* Set the first five members, and perhaps the sixth. */
struct rpc_server {
    struct event_base *base;
    const struct rpc_method *const *tables; /* ends with NULL */
    void *context;
    size_t most_message_bytes;
    size_t most_clients;
    /* For clients that are not trusted: each turn of the loop takes one message from each, and
     * stops after a few milliseconds. */
    bool rationed;

    LIST_HEAD(, rpc_client) clients;
    size_t client_count;
    struct event *next_turn;
    int64_t spent; /* microseconds, in this turn */

    /* May be set. */
    void (*on_client_end)(void *context); /* it has gone, or has no more to say */
};

/* Takes a connected socket. */
void rpc_serve(struct rpc_server *server, int socket);
/* The same, with a number that its calls are to carry. */
void rpc_serve_from(struct rpc_server *server, int socket, int64_t origin);
/* Takes two descriptors of any kind. SIGPIPE must be ignored. */
void rpc_serve_streams(struct rpc_server *server, int input, int output);
/* Sends what the sockets have room for, and drops every client, which cancels its calls. */
void rpc_server_close(struct rpc_server *server);

/* These take their JSON. Nothing is sent before the current event's callback has returned. */
void rpc_reply(struct rpc *rpc, json_t *result);
void rpc_fail(struct rpc *rpc, enum rpc_code code, const char *message, json_t *data /* or NULL */);
/* Adds `request`, the call's id, to `params`. */
void rpc_notify(struct rpc *rpc, const char *method, json_t *params);
/* The same with `size` added too, and then that many bytes as they are. */
void rpc_notify_raw(struct rpc *rpc, const char *method, json_t *params, struct span bytes);

/* Cancels it, and sends no reply. */
void rpc_abandon(struct rpc *rpc);

/* While a call is shared, others wait for its reply, so its own client's going is no cancel. */
void rpc_share(struct rpc *rpc, bool shared);

/* Whether the client has so much to read that a stream should wait for `on_drained`. */
bool rpc_is_backed_up(const struct rpc *rpc);
/* The client's connection, or -1 once it is gone. */
int rpc_socket(const struct rpc *rpc);
/* The same client's unfinished call of that id, or NULL. */
struct rpc *rpc_find(const struct rpc *rpc, json_t *id);
