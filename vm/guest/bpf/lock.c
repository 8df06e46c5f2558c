/* The exec lock, which runs in the guest's kernel. The first program lets an exec begin only if it
 * is certain to stop for a verdict. The second kills what leaves that stop without a token. The
 * third notes exit statuses, which the shim could otherwise learn only by going on tracing. */
#include <asm-generic/errno-base.h>
#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "shell-shim/exec/token.h"

/* libbpf finds where these fields lie in the kernel that is running. */
#define KERNEL_TYPE __attribute__((preserve_access_index))

struct thread_info {
    unsigned long syscall_work;
} KERNEL_TYPE;

struct signal_struct {
    struct {
        int counter;
    } KERNEL_TYPE live; /* threads */
    int group_exit_code;
    unsigned int flags;
} KERNEL_TYPE;

struct task_struct {
    struct thread_info thread_info;
    unsigned int ptrace;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *parent; /* its tracer, while it has one */
    struct task_struct *group_leader;
    struct signal_struct *signal;
} KERNEL_TYPE;

enum {
    SIGTRAP = 5,
    SIGKILL = 9,
    EXEC_STOP = PTRACE_EVENT_EXEC << 8 | SIGTRAP,
    /* In `ptrace`, the tracer's options lie above three flags, of which the first says "traced". */
    WILL_STOP = 1 | (PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL) << 3,
    STOPS_AT_CALLS = 1 << 2, /* in `syscall_work` */
    SIGNAL_GROUP_EXIT = 4,
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct pass);
} passes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, EXIT_NOTES);
    __type(key, __u32);
    __type(value, __u64);
} exit_notes SEC(".maps");

static __always_inline enum token take_token(struct task_struct *task)
{
    struct pass *pass = bpf_task_storage_get(&passes, task, NULL, 0);
    if (!pass)
        return TOKEN_NONE;
    enum token token = pass->token;
    pass->token = TOKEN_NONE;
    return token;
}

/* Nothing in the sandbox can become a child of init: its orphans go to the shim. */
static __always_inline bool is_shim(const struct task_struct *task)
{
    return task->real_parent->tgid == 1;
}

SEC("lsm/bprm_creds_for_exec")
int before_exec(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    take_token(task); /* one that is there already was not given for this exec */
    return (task->ptrace & WILL_STOP) == WILL_STOP && is_shim(task->parent) ? 0 : -EPERM;
}

SEC("fexit/ptrace_notify")
int after_stop(const __u64 *arguments)
{
    if ((int)arguments[0] != EXEC_STOP)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    enum token token = take_token(task);
    bool watched = task->thread_info.syscall_work & STOPS_AT_CALLS;
    if (token != TOKEN_ALLOWED && !(token == TOKEN_REFUSING && watched))
        bpf_send_signal(SIGKILL);
    return 0;
}

/* It runs for each thread, before the parent or a pidfd can tell. */
SEC("raw_tp/sched_process_exit")
int at_exit(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct signal_struct *group = task->signal;
    if (group->live.counter || !(group->flags & SIGNAL_GROUP_EXIT))
        return 0;
    const struct pass *pass = bpf_task_storage_get(&passes, task->group_leader, NULL, 0);
    __u64 *note = pass ? bpf_map_lookup_elem(&exit_notes, &(__u32){pass->note}) : NULL;
    if (note && *note >> STATUS_BITS < pass->ticket) /* a late thread leaves its successor's */
        *note = pass->ticket << STATUS_BITS | (__u16)group->group_exit_code;
    return 0;
}

/* The kernel takes an LSM program only under a licence that is compatible with its own. */
char licence[] SEC("license") = "Dual MIT/GPL";
