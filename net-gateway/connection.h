/* One connection from the sandbox, whatever it speaks. */
#pragma once

#include "net-gateway/stream.h"
#include "net-gateway/tickets.h"

struct protocol {
    /* Takes what it can of the stream's input, and adds what it can to its output. */
    void (*advance)(struct connection *connection);
    void (*expire)(struct connection *connection);  /* its deadline has passed; may be NULL */
    void (*release)(struct connection *connection); /* frees `state`; may be NULL */
    bool outlasts_session; /* briefly, to deliver what the client has sent */
};

struct connection {
    struct gateway *gateway;
    TAILQ_ENTRY(connection) link;
    TAILQ_ENTRY(connection) awake_link;
    bool awake;

    struct stream stream;
    struct endpoint dialled;
    int64_t parent;                  /* the command that dialled */
    const struct mcp_server *server; /* if its exchanges are the gateway's own, for that server */
    const struct protocol *protocol;
    void *state;
    struct ticket refusal;

    struct event *timer;
    bool expired;
    bool over; /* it is to be freed */
};

/* Takes `fd`. The caller then gives it a protocol. */
struct connection *connection_new(struct gateway *gateway, int fd, struct endpoint dialled,
                                  int64_t parent);
/* Releases the one before, and clears the deadline. */
void connection_speak(struct connection *connection, const struct protocol *protocol, void *state);
/* From now on its exchanges go to the server's URL. */
void connection_act_for(struct connection *connection, const struct mcp_server *server);
bool connection_is_secure(const struct connection *connection);
/* Has the connection advanced soon. It is untyped, to serve as a callback. */
void connection_wake(void *argument);

/* In milliseconds from now, or 0 for none. */
void connection_set_deadline(struct connection *connection, int milliseconds);
bool connection_has_deadline(const struct connection *connection);

/* Each of these ends its protocol, so the caller must return at once. The first closes when the
 * output has been read; the second with a reset, as soon as the output has been written. */
void connection_finish(struct connection *connection);
void connection_cut(struct connection *connection);
/* Records a refused `net:connect`, and cuts. With `tell`, the command's stderr gets the reason. */
void connection_refuse(struct connection *connection, bool tell, const char *format, ...)
    PRINTF_LIKE(3);

/* One turn of the main loop. Fails if the broker is gone. */
bool connections_serve(struct gateway *gateway, struct error *err) MUST_CHECK;
/* At the session's end: first those that need not outlast it, later all. */
void connections_close(struct gateway *gateway, bool all);
