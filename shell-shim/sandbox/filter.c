#include "shell-shim/sandbox/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "common/memory.h"
#include "shell-shim/sandbox/filter_programs.h"

struct program {
    struct sock_filter steps[BPF_MAXINSNS];
    unsigned short count;
};

_Static_assert(COUNT_OF(call_rules) + COUNT_OF(helper_call_rules) + COUNT_OF(helper_rules) +
                       COUNT_OF(argument_rules) + COUNT_OF(root_rules) + COUNT_OF(affinity_rules) +
                       COUNT_OF(allocation_rules) + COUNT_OF(unix_datagram_rules) +
                       COUNT_OF(write_rules) + COUNT_OF(delete_rules) + COUNT_OF(change_rules) <=
                   BPF_MAXINSNS,
               "the rules fit one program");

/* What the program allowed so far goes on to `steps`. One program loads faster than several. */
static void chain(struct program *program, const struct sock_filter *steps, size_t count)
{
    for (size_t i = 0; i < program->count; i++) {
        struct sock_filter *step = &program->steps[i];
        if (step->code == (BPF_RET | BPF_K) && step->k == SECCOMP_RET_ALLOW)
            *step = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, program->count - i - 1);
    }
    for (size_t i = 0; i < count; i++)
        program->steps[program->count++] = steps[i];
}

static void explain(struct error *err)
{
    if (err->code == EBUSY)
        error_append(err, "\nAnother supervisor already holds this process tree's one seccomp "
                          "listener, as Weir itself, WSL2 with mirrored networking and some hosted "
                          "sandboxes do. Start Weir outside it; on WSL2, set networkingMode=nat.");
    else
        error_append(err, "\nThis kernel lacks seccomp user notification with killable waits. "
                          "Weir needs Linux 5.19 or later; gVisor and RHEL 9 do not have it.");
}

#define CHAIN(program, rules) chain(program, rules, COUNT_OF(rules))

static void chain_checks(struct program *program, struct filter_options options)
{
    CHAIN(program, argument_rules);
    if (options.for_root)
        CHAIN(program, root_rules);
    if (options.refuse_unix_datagrams)
        CHAIN(program, unix_datagram_rules);
    if (options.limits_processors)
        CHAIN(program, affinity_rules);
}

static int load(struct program *program, bool with_listener)
{
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, with_listener ? flags : 0,
                   &(struct sock_fprog){program->count, program->steps});
}

int filter_install(struct filter_options options, struct error *err)
{
    struct program program;
    program.count = 0;
    CHAIN(&program, call_rules);
    chain_checks(&program, options);
    CHAIN(&program, allocation_rules);
    if (options.judge_writes)
        CHAIN(&program, write_rules);
    if (options.judge_deletes)
        CHAIN(&program, delete_rules);
    if (options.judge_renames)
        CHAIN(&program, change_rules);
    int listener = load(&program, true);
    if (listener < 0) {
        error_set_errno(err, "cannot install the seccomp filter");
        explain(err);
    }
    return listener;
}

bool filter_install_for(enum helper helper, bool for_root, int *listener, struct error *err)
{
    struct program program;
    program.count = 0;
    if (helper == HELPER_RELAY) {
        CHAIN(&program, relay_call_rules);
    } else {
        CHAIN(&program, helper_call_rules);
        CHAIN(&program, helper_rules);
    }
    chain_checks(&program, (struct filter_options){for_root, .refuse_unix_datagrams = true});
    return (listener && (*listener = load(&program, true)) >= 0) || load(&program, false) == 0 ||
           fail_errno(err, "cannot install the seccomp filter");
}
