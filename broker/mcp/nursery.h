/* Starts local MCP servers, each in a session of its own. It is a process that is forked before the
 * broker holds any secret, history or thread, and so it has the very configuration that was
 * trusted. */
#pragma once

#include <signal.h>

#include "broker/session/session.h"

/* It makes a server's session kill the server, and then end as usual. */
#define NURSERY_KILLING_SIGNAL SIGALRM

/* All zeroes is none. */
struct nursery {
    pid_t pid;
    struct channel channel;
};

/* Starts nothing unless some server has a command. */
bool nursery_open(struct nursery *nursery, const struct session_options *options,
                  struct error *err) MUST_CHECK;

/* What a server's session takes from the command that opened it, as in a session's options. */
struct server_client {
    const char *agent;
    int64_t owed_to;
};

/* Takes both sockets, and never waits. What goes wrong later is written to `errors`. */
bool nursery_start(struct nursery *nursery, size_t server, struct server_client client,
                   int messages, int errors, struct error *err) MUST_CHECK;
/* Ends the servers, and waits until their sessions are closed. */
void nursery_close(struct nursery *nursery);
