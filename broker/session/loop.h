/* The broker's event loop for one session: the shim's messages, signals and the terminal. The
 * network adds its own events to it. */
#pragma once

#include <signal.h>

#include "broker/approval/vigil.h"
#include "broker/limits/disk.h"
#include "broker/limits/hits.h"
#include "broker/network/network.h"
#include "broker/session/commands.h"
#include "broker/session/terminal.h"
#include "broker/session/waits.h"

/* Blocks the signals that the loop takes over, before any thread starts. `before` may be NULL. */
void loop_block_signals(sigset_t *before);

struct loop {
    struct peer *shim;
    struct commands *commands;
    struct network *network;
    struct terminal *terminal;
    struct api *api;
    struct reloader *reloader;
    struct lookout *lookout; /* under --review, or NULL */
    pid_t keeper;            /* of the sandbox's guards */
    int killing_signal;      /* one that reaches the command as SIGKILL, or 0 */
    bool resident;           /* there is no first command, and a signal stops the session */
    bool booting;            /* a microVM has not yet come up, so there is no command to signal */

    struct hits hits;
    struct disk_watch disk;

    struct event_base *base;
    struct event *deadline;
    struct waits waits;
    struct vigil vigil;
    struct event *signalled;
    struct event *sealing;
    struct event *flush;   /* of outcomes that need no commit of their own, or NULL */
    struct event *overdue; /* set once the session is being stopped */
    bool killed;           /* its programs have had their time to end */
    int signals;
    bool suspending;  /* Weir was sent SIGTSTP, and stops once the command has */
    bool interrupted; /* Ctrl-C reached Weir itself */
    bool finished;
    bool was_stopped; /* by loop_stop */
    int exit_status;
    struct error *err;
};

/* Serves the sandbox until nothing runs in it. Sets `exit_status` on success. */
bool loop_run(struct loop *loop, struct error *err) MUST_CHECK;
/* Asks the sandbox's programs to end, and soon makes them. loop_run then returns. */
void loop_stop(struct loop *loop);
/* The same, with no time for them to end by themselves. */
void loop_kill(struct loop *loop);
/* After all else that has events in it. */
void loop_free(struct loop *loop);
