/* The processes and threads that the shim is tracing or whose end it awaits, and their outcomes. */
#pragma once

#include "common/messages/overrides.h"
#include "common/messages/protocol.h"
#include "shell-shim/exec/token.h"
#include "shell-shim/plan.h"
#include "shell-shim/process/notify.h"
#include "shell-shim/process/restart.h"
#include "shell-shim/reads/reads.h"

enum task_state {
    TASK_RUNNING,
    TASK_AWAITING_VERDICT, /* stopped after its exec */
    TASK_REFUSING,         /* printing its refusal; it stays traced until it has exited */
};

struct allowed_exec {
    int64_t action;
    override_set overrides;
};

struct task {
    struct task *next; /* in its bucket */
    pid_t pid;
    enum task_state state;
    int64_t ticket;         /* of the verdict that it awaits */
    override_set overrides; /* of that exec */
    int64_t run;            /* that it belongs to, or 0 */
    bool traced;
    bool interrupted; /* a signal is to end it, which came while its exec was held */
    bool ended;
    int status;                       /* once it has ended */
    int pidfd;                        /* or -1 */
    bool watched;                     /* its end is to be learnt from that */
    bool polled;                      /* and `tasks.ended` has it */
    VEC(struct allowed_exec) actions; /* all end when it does */
    char *script;                     /* the path of the script that its latest exec ran, or NULL */
    size_t script_exec;               /* which of its actions that was */
    VEC(struct call) tracers;         /* calls that wait for the shim to let go of it */
    struct restart restart;
};

struct tasks {
    struct task *buckets[1024];
    struct channel *broker;
    struct reads *reads;
    int ended;                  /* an epoll descriptor that is readable when a pidfd is */
    bool pidfd_has_exit_status; /* even after the parent has reaped it: Linux 6.15 */
    const __u64 *exit_notes;    /* of the exec lock, by pidfd; or NULL */

    /* A command that has only just started, or NULL. If it ends at once, its outcome goes with the
     * next request, which saves two wake-ups and a commit. */
    struct task *newest;
    int64_t new_for;    /* microseconds */
    int64_t newest_due; /* when it stops being new, in microseconds on the monotonic clock */
};

bool try_pidfd_exit_status(void);
bool tasks_init(struct tasks *tasks, struct channel *broker, const struct plan *plan,
                struct error *err) MUST_CHECK;
struct task *tasks_find(const struct tasks *tasks, pid_t pid);
struct task *tasks_find_or_add(struct tasks *tasks, pid_t pid);
/* The task that runs `action`, or NULL. Looks through them all. */
struct task *tasks_find_action(const struct tasks *tasks, int64_t action);

/* Fails for any thread but a process's first. */
bool task_open_pidfd(struct task *task);
/* Lets a task that is stopped after its exec past the exec lock, if there is one (`lock` is not 0).
 */
bool task_give_token(struct task *task, int lock, enum token token, struct error *err) MUST_CHECK;
/* Whether its exit status can be had without tracing it. */
bool tasks_can_watch(const struct tasks *tasks, const struct task *task);
/* Arranges to learn of the task's end without tracing it. */
bool tasks_watch(struct tasks *tasks, struct task *task);
/* Before a task resumes with its first allowed action. */
void tasks_set_newest(struct tasks *tasks, struct task *task);
/* Reports every read and outcome that can be known by now. */
void tasks_collect(struct tasks *tasks);
/* The outcomes alone, where no decision follows. */
void tasks_collect_ended(struct tasks *tasks);
/* Milliseconds until that is due even if `ended` stays quiet, or -1. */
int tasks_timeout(const struct tasks *tasks);

enum {
    STATUS_UNKNOWN = -1
};
/* Takes a task that has ended, to report the outcome of its actions. `status` is as from waitpid.
 */
void tasks_finish(struct tasks *tasks, struct task *task, int status);
/* For one that waitpid told of, which it may do before pidfds tell of its children. */
void tasks_finish_reaped(struct tasks *tasks, struct task *task, int status);
/* Lets the calls that wait to trace it go on. */
void task_admit_tracers(struct task *task);

/* As a shell gives it: 128 + N for signal N. */
int exit_status_of(int status);
