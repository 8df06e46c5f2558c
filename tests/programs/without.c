/* without FEATURE... -- COMMAND: runs a command as on a machine that lacks those features. */
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* clang-format off */
#define BITS(argument, mask, bits) {argument, SCMP_CMP_MASKED_EQ, mask, bits}
/* clang-format on */
#define ANY BITS(0, 0, 0)
#define LISTENER SECCOMP_FILTER_FLAG_NEW_LISTENER

static const struct {
    const char *feature;
    const char *call;
    uint32_t action;
    struct scmp_arg_cmp condition;
} rules[] = {
    {"pidfd-info", "ioctl", SCMP_ACT_ERRNO(ENOTTY), BITS(1, 0xFFFF, 0xFF0B)},
    {"pidfd-info", "pidfd_open", SCMP_ACT_ERRNO(EINVAL), BITS(1, O_EXCL, O_EXCL)},
    {"landlock", "landlock_create_ruleset", SCMP_ACT_ERRNO(ENOSYS), ANY},
    {"leases", "fcntl", SCMP_ACT_ERRNO(EINVAL), BITS(1, 0xFFFFFFFF, F_SETLEASE)},
    {"dnotify", "fcntl", SCMP_ACT_ERRNO(EINVAL), BITS(1, 0xFFFFFFFF, F_NOTIFY)},
    {"pivots", "pivot_root", SCMP_ACT_ERRNO(EINVAL), ANY},
    {"user-namespaces", "clone", SCMP_ACT_ERRNO(EPERM), BITS(0, CLONE_NEWUSER, CLONE_NEWUSER)},
    {"mounts", "mount", SCMP_ACT_ERRNO(EACCES), ANY},
    {"mapped-mounts", "clone", SCMP_ACT_ERRNO(EPERM),
     BITS(0, CLONE_NEWUSER | CLONE_VM, CLONE_NEWUSER | CLONE_VM)},
    {"notify", "seccomp", SCMP_ACT_ERRNO(EINVAL), BITS(1, LISTENER, LISTENER)},
    {"free-listener", "acct", SCMP_ACT_NOTIFY, ANY},
    {"memory-reads", "process_vm_readv", SCMP_ACT_ERRNO(EPERM), ANY},
    {"tracing", "ptrace", SCMP_ACT_ERRNO(EPERM), ANY},
    {"syncing", "fdatasync", SCMP_ACT_ERRNO(EIO), ANY},
    {"nameless-files", "openat", SCMP_ACT_ERRNO(EOPNOTSUPP), BITS(2, O_TMPFILE, O_TMPFILE)},
    {"affinity", "sched_setaffinity", SCMP_ACT_ERRNO(EPERM), ANY},
    {"remounts", "fspick", SCMP_ACT_ERRNO(EPERM), ANY},
};

static int remove_feature(scmp_filter_ctx filter, const char *feature)
{
    int result = -ENOENT;
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        if (strcmp(feature, rules[i].feature) == 0)
            result = seccomp_rule_add_array(filter, rules[i].action,
                                            seccomp_syscall_resolve_name(rules[i].call),
                                            rules[i].condition.datum_a != 0, &rules[i].condition);
    }
    return result;
}

int main(int argc, char **argv)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int i = 1;
    for (; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (remove_feature(filter, argv[i]) < 0)
            return fprintf(stderr, "cannot remove %s\n", argv[i]), 99;
    }
    if (i + 1 >= argc || seccomp_load(filter) < 0)
        return fputs("usage: without FEATURE... -- COMMAND\n", stderr), 99;
    if (seccomp_notify_fd(filter) > 0)
        fcntl(seccomp_notify_fd(filter), F_SETFD, 0);
    execvp(argv[i + 1], argv + i + 1);
    perror(argv[i + 1]);
    return 99;
}
