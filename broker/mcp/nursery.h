/* Starts local MCP servers, each in a session of its own. It is a process that is forked before the
 * broker holds any secret, history or thread, and so it has the very configuration that was
 * trusted, and the rules that the broker has since sent it. */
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
/* Before nursery_revise. */
bool nursery_check_listening(struct nursery *nursery, struct error *err) MUST_CHECK;
/* Has every server's session, now or later, take the rules of revision_pack. Takes both
 * descriptors; the last copy of `busy` is closed once each has done that, or is being ended. */
void nursery_revise(struct nursery *nursery, int packed, int busy);
/* Ends the servers, and waits until their sessions are closed. */
void nursery_close(struct nursery *nursery);
