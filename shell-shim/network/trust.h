/* The files through which programs trust the gateway. They start empty, each under a lease that
 * holds up whoever opens it until the broker has sent their contents. So a session that never
 * reads them needs no certificate authority. The shim itself opens what the sandbox names only
 * with O_PATH or O_NONBLOCK, so it cannot wait for its own lease. */
#pragma once

#include "common/messages/protocol.h"
#include "shell-shim/plan.h"

/* Raised when a program opens one. It is not queued, so it cannot overflow into SIGIO. */
#define TRUST_SIGNAL SIGUSR1

struct trust {
    int files[TRUST_FILE_COUNT]; /* -1 once written */
    bool wanted;
    bool asked;
};

/* In the sandbox's root, with TRUST_SIGNAL blocked. Sets `wanted` if a lease cannot be had. */
bool trust_create(struct trust *trust, const struct plan *plan, struct error *err) MUST_CHECK;
/* Queues MESSAGE_WANT_TRUST, the first time that `wanted` is set. */
void trust_ask_if_wanted(struct trust *trust, struct channel *broker);
/* MESSAGE_TRUST. */
void trust_fill(struct trust *trust, struct reader *payload);
