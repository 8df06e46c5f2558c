#include "shell-shim/process/restart.h"

#include <elf.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "shell-shim/files/change.h"
#include "shell-shim/process/inspect.h"

bool restart_wants_all_traced(const struct plan *plan)
{
    return file_rules_judge_changes(&plan->file_rules);
}

/* Once the shim has received one of these, only a kill ends its wait. */
static bool goes_to_shim(const struct plan *plan, int number, const uint64_t args[6])
{
    return changes_is_notified(&plan->file_rules, number, args) || number == SYS_execve ||
           number == SYS_execveat || number == SYS_connect || number == SYS_socketpair ||
           number == SYS_fallocate || number == SYS_sched_setaffinity || number == SYS_prlimit64 ||
           number == SYS_landlock_create_ruleset;
}

static bool read_registers(pid_t thread, struct user_regs_struct *registers)
{
    struct iovec set = {registers, sizeof *registers};
    return ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &set) == 0;
}

#ifdef __x86_64__

enum {
    RESTART_IF_ASKED = 512 /* ERESTARTSYS */
};

void restart_on_stop(const struct plan *plan, pid_t thread, bool is_for_signal,
                     struct restart *pending)
{
    (void)pending;
    struct user_regs_struct call;
    if (is_for_signal && read_registers(thread, &call) && (long)call.rax == -RESTART_IF_ASKED &&
        goes_to_shim(plan, call.orig_rax,
                     (uint64_t[]){call.rdi, call.rsi, call.rdx, call.r10, call.r8, call.r9}))
        ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rax), (long)-RESTART_CALL);
}

#else

/* At a signal's stop, aarch64 has already wound the call back. It takes that back, out of a
 * tracer's reach, as it enters the handler. So the thread is stopped there once more, and the
 * state that the handler will return to is put right. */

enum {
    INSTRUCTION_BYTES = 4,
    NUMBER_REGISTER = 8,
};

/* What a handler's stack begins with. */
struct signal_frame {
    siginfo_t info;
    ucontext_t context;
};

static void wind_back_again(pid_t thread, uint64_t frame, struct restart call)
{
    uint64_t address = frame + offsetof(struct signal_frame, context.uc_mcontext);
    size_t size = offsetof(mcontext_t, pstate);
    mcontext_t saved;
    if (!memory_read(thread, address, &saved, size) || (long)saved.regs[0] != -EINTR ||
        saved.pc != call.instruction + INSTRUCTION_BYTES)
        return;
    saved.pc = call.instruction;
    saved.regs[0] = call.first_argument;
    memory_write(thread, address, &saved, size);
}

void restart_on_stop(const struct plan *plan, pid_t thread, bool is_for_signal,
                     struct restart *pending)
{
    struct restart earlier = *pending;
    *pending = (struct restart){0};
    struct user_regs_struct now;
    if (!(is_for_signal || earlier.instruction) || !read_registers(thread, &now))
        return;

    const unsigned long long *x = now.regs;
    if (!is_for_signal && now.pc != earlier.instruction)
        wind_back_again(thread, now.sp, earlier);
    else if (is_for_signal &&
             goes_to_shim(plan, x[NUMBER_REGISTER],
                          (uint64_t[]){x[0], x[1], x[2], x[3], x[4], x[5]}) &&
             ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0)
        *pending = (struct restart){now.pc, x[0]};
}

#endif
