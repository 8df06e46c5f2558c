/* The shim's event loop. */
#pragma once

#include "shell-shim/commands/job.h"
#include "shell-shim/commands/runs.h"
#include "shell-shim/exec/execs.h"
#include "shell-shim/files/changes.h"
#include "shell-shim/network/capture.h"
#include "shell-shim/network/inbound.h"
#include "shell-shim/network/resolver.h"
#include "shell-shim/network/trust.h"
#include "shell-shim/sandbox/keeper.h"

struct supervisor {
    const struct plan *plan;
    struct channel broker;
    struct guards guards;
    struct job job;
    int listener;
    struct resolver resolver;
    struct capture capture;
    struct inbound inbound;
    struct trust trust;
    struct runs runs;
    struct reads *reads;
    int64_t errands;
    bool is_idle;
    struct changes changes;

    struct execs execs;
    struct pacer pacer;
    int signals;
    struct keeper keeper;
    struct limiter limiter;
    bool waits_for_all; /* a sandbox without a command is ending, and lets its programs go first */
    int exit_status;    /* the command's, or -1 while it runs */
};

/* Once the shim has given up what it will not need, since this starts a thread. */
bool supervisor_prepare(struct supervisor *supervisor, struct error *err) MUST_CHECK;
/* Serves the sandbox until its command ends, then ends all else in it and queues MESSAGE_FINISHED.
 * Every signal must be blocked. */
bool supervise(struct supervisor *supervisor, struct error *err) MUST_CHECK;
