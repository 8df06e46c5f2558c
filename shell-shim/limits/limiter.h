/* Holds the sandbox to its memory and processes by whichever means the plan has, and tells the
 * broker of each hit. */
#pragma once

#include <poll.h>

#include "common/messages/channel.h"
#include "shell-shim/limits/watchdog.h"

struct limiter {
    const struct plan *plan;
    struct channel *broker;
    struct folders folders;
    struct watchdog watchdog;
    int64_t watch_due; /* steady milliseconds; 0 if the watchdog runs or is not needed */
    bool is_watched;
    int64_t threads_at_most; /* the last count, and the traced forks since */
    int64_t fit_due;         /* with a cgroup: when the folders may be sized again */
    int64_t killed;          /* what the cgroup has counted, and been reported */
    int64_t refused;
};

/* Once the shim has started its other threads. `command` is the session's, or 0. */
bool limiter_start(struct limiter *limiter, const struct plan *plan, struct channel *broker,
                   pid_t command, struct error *err) MUST_CHECK;
/* For each process that the shim starts, before its program runs. */
bool limiter_admit(struct limiter *limiter, pid_t pid, struct error *err) MUST_CHECK;

void limiter_on_exec(struct limiter *limiter);
/* Whether every thread should stay traced, so that limiter_on_fork hears of each new one. */
bool limiter_wants_forks(const struct plan *plan);
void limiter_on_fork(struct limiter *limiter);

/* `which` is 0 or 1. limiter_collect is due when either is ready. */
struct pollfd limiter_poll(const struct limiter *limiter, int which);
/* Milliseconds until limiter_advance is due, or -1. */
int limiter_timeout(const struct limiter *limiter);
bool limiter_advance(struct limiter *limiter, struct error *err) MUST_CHECK;
void limiter_collect(struct limiter *limiter);
/* When a command that the shim started has ended: reports what may have ended it. Under the
 * defaults that is worth its time only if `is_last_or_failed`. */
void limiter_on_end(struct limiter *limiter, bool is_last_or_failed);
