/* Exec mediation. Arguments read before an exec can change before the kernel copies them, so the
 * shim only uses the filter's notice to start tracing the caller. The exec is judged at the stop
 * that follows it, where the new program has not run and nothing else can change it. */
#pragma once

#include "shell-shim/exec/flights.h"
#include "shell-shim/exec/identify.h"
#include "shell-shim/exec/tasks.h"
#include "shell-shim/exec/tickets.h"

struct execs {
    struct identifier identifier;
    struct channel *broker;
    int lock; /* the plan's `exec_lock` */
    struct tasks tasks;
    struct flights flights;
    struct tickets tickets;
    int64_t held_due; /* when to look at the held execs, in steady milliseconds; 0 if none is */
    bool traces_all;  /* see restart.h and limiter_wants_forks */
    bool directories_shared; /* some process has cloned with CLONE_FS */
};

bool execs_init(struct execs *execs, const struct plan *plan, struct channel *broker,
                struct error *err) MUST_CHECK;

/* Calls from the filter. */
void execs_on_exec(struct execs *execs, const struct call *call);
void execs_on_ptrace(struct execs *execs, const struct call *call);
void execs_on_shared_directory(struct execs *execs, const struct call *call);

/* Whether waitpid's `status` says that job control has stopped a traced task. */
bool is_job_stop(int status);
/* What waitpid gave for a traced task. */
void execs_on_stop(struct execs *execs, pid_t pid, int status);
/* The same for an end, of any process. Returns its exit status. */
int execs_on_end(struct execs *execs, pid_t pid, int status);

/* Milliseconds until execs_check_waits is due even if nothing happens, or -1. */
int execs_timeout(const struct execs *execs);
void execs_check_waits(struct execs *execs);

/* MESSAGE_VERDICT or MESSAGE_FIND_REPOSITORY. */
void execs_on_reply(struct execs *execs, struct message message);
