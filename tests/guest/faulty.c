/* Linked into a guest's init with --wrap, this makes the shim mishandle the exec of a program whose
 * name is that of a fault. Any other exec goes as usual. */
#include <sys/ptrace.h>

#include "common/path.h"
#include "shell-shim/exec/execs.h"
#include "shell-shim/process/attempt.h"
#include "vm/guest/lock.h"

__typeof__(execs_on_exec) __real_execs_on_exec, __wrap_execs_on_exec;
__typeof__(execs_on_stop) __real_execs_on_stop, __wrap_execs_on_stop;
__typeof__(task_give_token) __real_task_give_token, __wrap_task_give_token;
__typeof__(lock_load) __wrap_lock_load;

enum {
    USUAL_OPTIONS = PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL
};

static const struct fault {
    const char *name;
    long options;      /* to trace it with, if any */
    enum token before; /* given before the exec */
    enum token after;  /* given at the stop, which it leaves with nobody asked */
} faults[] = {
    {"untraced"},
    {"unstopped", PTRACE_O_EXITKILL},
    {"unjudged", USUAL_OPTIONS},
    {"stale", USUAL_OPTIONS, .before = TOKEN_ALLOWED},
    {"unwatched", USUAL_OPTIONS, .after = TOKEN_REFUSING},
};

static const struct fault *fault;
static pid_t victim, tokenless;

static void give(const struct execs *execs, enum token token)
{
    struct task task = {.pid = victim, .pidfd = -1};
    struct error err;
    if (token != TOKEN_NONE && !__real_task_give_token(&task, execs->lock, token, &err))
        abort();
    close_fd(&task.pidfd);
}

void __wrap_execs_on_exec(struct execs *execs, const struct call *call)
{
    cleanup_arena struct arena arena = {0};
    const char *name = path_name(attempt_path(call, &arena));
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        if (!string_equal(name, faults[i].name))
            continue;
        fault = &faults[i];
        victim = call->thread;
        if (fault->options && ptrace(PTRACE_SEIZE, victim, 0, fault->options) < 0)
            abort();
        give(execs, fault->before);
        call_continue(call);
        return;
    }
    if (string_equal(name, "tokenless"))
        tokenless = call->thread;
    __real_execs_on_exec(execs, call);
}

void __wrap_execs_on_stop(struct execs *execs, pid_t pid, int status)
{
    if (pid != victim) {
        __real_execs_on_stop(execs, pid, status);
        return;
    }
    give(execs, fault->after);
    ptrace(PTRACE_DETACH, pid, 0, 0);
}

/* The broker allows "tokenless", and then the lock cannot be told. */
bool __wrap_task_give_token(struct task *task, int lock, enum token token, struct error *err)
{
    return __real_task_give_token(task, lock && task->pid == tokenless ? -1 : lock, token, err);
}

/* For the init that is linked without the exec lock. */
bool __wrap_lock_load(struct lock_maps *maps, struct error *err)
{
    (void)maps, (void)err;
    return true;
}
