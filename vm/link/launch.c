#include "vm/link/launch.h"

#include <linux/major.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "shell-shim/plan_wire.h"

enum {
    NULL_MINOR = 3
};

/* The kernel's own, since the C library hides the two signals that it reserves. */
struct signal_action {
    void (*handler)(int);
    unsigned long flags, restorer, mask;
};

static uint64_t ignored_signals(void)
{
    uint64_t ignored = 0;
    for (int number = 1; number < NSIG; number++) {
        struct signal_action action = {0};
        syscall(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
        ignored |= (uint64_t)(action.handler == SIG_IGN) << (number - 1);
    }
    return ignored;
}

void launch_ignore_signals(const struct launch *launch)
{
    struct signal_action ignore = {SIG_IGN};
    for (int number = 1; number < NSIG; number++) {
        if (launch->host.ignored_signals >> (number - 1) & 1)
            syscall(SYS_rt_sigaction, number, &ignore, NULL, sizeof ignore.mask);
    }
}

static bool errors_join_output(const struct plan *plan)
{
    struct stat output, errors;
    return !(plan->terminal_fds & 1U << STDOUT_FILENO) && fstat(STDOUT_FILENO, &output) == 0 &&
           fstat(STDERR_FILENO, &errors) == 0 && same_file(&output, &errors);
}

/* Programs such as ripgrep search their input if it is a pipe, and else the working directory. */
static unsigned null_fds(void)
{
    unsigned fds = 0;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat stream;
        if (fstat(fd, &stream) == 0 && S_ISCHR(stream.st_mode) &&
            stream.st_rdev == makedev(MEM_MAJOR, NULL_MINOR))
            fds |= 1U << fd;
    }
    return fds;
}

static off_t input_offset(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode)
               ? lseek(STDIN_FILENO, 0, SEEK_CUR)
               : -1;
}

void launch_describe_caller(struct launch *launch, const struct plan *plan)
{
    memset(launch, 0, sizeof *launch); /* its padding goes to the guest too */
    launch->plan = *plan;
    launch->host.user = own_identity();
    launch->host.has_more_groups = getgroups(0, NULL) > 0;
    launch->host.umask = umask(0);
    umask(launch->host.umask);
    launch->host.ignored_signals = ignored_signals();
    getrlimit(RLIMIT_STACK, &launch->host.stack);
    gethostname(launch->host.host_name, sizeof launch->host.host_name - 1);
    launch->host.errors_join_output = errors_join_output(plan);
    launch->host.null_fds = null_fds();
    launch->host.input_offset = input_offset();
}

void launch_put(struct buffer *out, const struct launch *launch)
{
    const struct plan *plan = &launch->plan;
    struct plan told = *plan;
    told.mounts = (__typeof__(told.mounts)){0};
    told.guards = (__typeof__(told.guards)){0};
    told.granted_to_read = (string_vec){0};
    CPU_ZERO(&told.processors);
    VEC_EACH (mount, &plan->mounts)
        vec_push(&told.mounts, (struct plan_mount){mount->kind, mount->path,
                                                   mount_is_host(mount) ? "" : mount->source});
    VEC_EACH (guard, &plan->guards) {
        if (guard->kind == GUARD_PIN && !mount_is_host(plan_mount_of(plan, guard->path)))
            vec_push(&told.guards, *guard);
    }
    plan_put(out, &told);
    PUT_PLAIN(out, launch->host);
    free(told.mounts.items);
    free(told.guards.items);
}

bool launch_read(struct reader *payload, struct launch *launch, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    *launch = (struct launch){0};
    plan_read(&copy, &launch->plan, arena);
    READ_PLAIN(&copy, launch->host);
    return reader_finished(&copy);
}
