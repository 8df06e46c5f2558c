#include "shell-shim/restart.h"

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "shell-shim/files/change.h"

#ifdef __x86_64__

enum {
    RESTART_IF_ASKED = 512 /* ERESTARTSYS */
};

bool restart_wants_all_traced(const struct plan *plan)
{
    return file_rules_judge_changes(&plan->file_rules);
}

/* Once the shim has received one of these, only a kill ends its wait. */
static bool goes_to_shim(const struct plan *plan, const struct user_regs_struct *call)
{
    int number = call->orig_rax;
    const uint64_t args[6] = {call->rdi, call->rsi, call->rdx, call->r10, call->r8, call->r9};
    return changes_is_notified(&plan->file_rules, number, args) || number == SYS_execve ||
           number == SYS_execveat || number == SYS_connect || number == SYS_fallocate ||
           number == SYS_sched_setaffinity || number == SYS_landlock_create_ruleset;
}

void restart_unreceived_call(const struct plan *plan, pid_t thread)
{
    struct user_regs_struct call;
    if (ptrace(PTRACE_GETREGS, thread, 0, &call) == 0 && (long)call.rax == -RESTART_IF_ASKED &&
        goes_to_shim(plan, &call))
        ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rax), (long)-RESTART_CALL);
}

#else /* aarch64's kernel keeps the call's result where a tracer cannot change it */

bool restart_wants_all_traced(const struct plan *plan)
{
    (void)plan;
    return false;
}

void restart_unreceived_call(const struct plan *plan, pid_t thread)
{
    (void)plan, (void)thread;
}

#endif
