/* The process that runs one sandbox's session. It is forked, so it has the very configuration that
 * the server started with. It outlives a server that is killed for just long enough to clean up. */
#pragma once

#include "broker/serve/server.h"

/* The session has that name, and ends when the server's end of `channel` is shut. The keeper sends
 * one line there: with the session's `workspace` once it is ready, or else with an `error`. */
_Noreturn void keeper_run(const struct server *server, const char *name, int channel);
