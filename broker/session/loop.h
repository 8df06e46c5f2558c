/* The broker's event loop for one session: the shim's messages, signals and the terminal. The
 * network adds its own events to it. */
#pragma once

#include <signal.h>

#include "broker/network/network.h"
#include "broker/session/commands.h"
#include "broker/session/terminal.h"
#include "broker/session/waits.h"

/* The signals that the loop takes over. They must be blocked before any thread starts. */
void loop_signals(sigset_t *signals);

struct loop {
    struct peer *shim;
    struct commands *commands;
    struct network *network;
    struct terminal *terminal;
    struct api *api;
    int killing_signal; /* one that reaches the command as SIGKILL, or 0 */
    bool booting;       /* a microVM has not yet come up, so there is no command to signal */

    struct event_base *base;
    struct waits waits;
    struct event *signalled;
    int signals;
    bool suspending;  /* Weir was sent SIGTSTP, and stops once the command has */
    bool interrupted; /* Ctrl-C reached Weir itself */
    bool finished;
    int exit_status;
    struct error *err;
};

/* Serves the sandbox until nothing runs in it. Sets `exit_status` on success. */
bool loop_run(struct loop *loop, struct error *err) MUST_CHECK;
/* After all else that has events in it. */
void loop_free(struct loop *loop);
