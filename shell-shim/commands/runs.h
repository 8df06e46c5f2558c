/* The commands and file calls that the broker asks for while the sandbox runs
 * (common/messages/runs.h). */
#pragma once

#include <sys/queue.h>

#include "shell-shim/exec/execs.h"
#include "shell-shim/limits/limiter.h"

/* All zeroes, with -1 for `events`, takes none. */
struct runs {
    const struct plan *plan;
    struct channel *broker;
    struct execs *execs;
    struct limiter *limiter;
    int spawner;
    int events; /* an epoll descriptor that is readable when runs_collect has work */
    TAILQ_HEAD(, run) all;
    VEC(struct file_call *) file_calls; /* that are being performed */
    struct run *starting;               /* one at a time, from its order until its exec stops */
    /* The session's own command, until its exec. It is a copy of the shim that a signal could
     * dump, so no run starts before then. */
    pid_t forked;
    size_t killing; /* how many may still have processes to kill */
    bool has_news;  /* one may be ready to start or to end */
};

/* Set the first five members. */
bool runs_init(struct runs *runs, struct error *err) MUST_CHECK;

/* Ignores one of another kind. */
void runs_on_message(struct runs *runs, struct message message);
void runs_collect(struct runs *runs);

/* For a thread of the shim that is performing a file call, before its open fails. */
void runs_note_refusal(struct runs *runs, pid_t thread, struct span refusal);

/* In place of execs_on_exec. Returns false, having done nothing, unless it is a run's first. */
bool runs_on_exec(struct runs *runs, const struct call *call);
/* What waitpid gave for any process. A stop comes here first, and an end last. */
void runs_on_stop(struct runs *runs, pid_t pid, int status);
/* Returns whether it was the process of a run. */
bool runs_on_end(struct runs *runs, pid_t pid, int exit_status);

static inline bool runs_are_busy(const struct runs *runs)
{
    return runs->file_calls.count || !TAILQ_EMPTY(&runs->all);
}

/* At the end of each turn: starts, kills and reports what is due. */
void runs_advance(struct runs *runs);
/* Once nothing runs in the sandbox: sends what the unfinished ones had printed. */
void runs_flush(struct runs *runs);
/* Milliseconds until runs_advance is due even if nothing happens, or -1. */
int runs_timeout(const struct runs *runs);
