#include "net-gateway/confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "common/fault.h"
#include "common/path.h"

/* The sanitizers read /proc, and stop the threads with ptrace to look for leaks. */
#ifdef __SANITIZE_ADDRESS__
#define SANITIZER_FOLDERS "/proc",
#define SANITIZER_CALLS                                                                     \
    SCMP_SYS(clone), SCMP_SYS(ptrace), SCMP_SYS(wait4), SCMP_SYS(prctl), SCMP_SYS(getppid), \
        SCMP_SYS(sigaltstack), SCMP_SYS(readlink), SCMP_SYS(open), SCMP_SYS(getdents),      \
        SCMP_SYS(prlimit64),
#else
#define SANITIZER_FOLDERS
#define SANITIZER_CALLS
#endif

static const char *const readable[] = {"/etc", "/usr", "/lib", "/lib64",
                                       SANITIZER_FOLDERS "/nix/store"};

static const int allowed_calls[] = {
    /* Descriptors */
    SCMP_SYS(read),
    SCMP_SYS(readv),
    SCMP_SYS(pread64),
    SCMP_SYS(write),
    SCMP_SYS(writev),
    SCMP_SYS(close),
    SCMP_SYS(lseek),
    SCMP_SYS(fstat),
    SCMP_SYS(newfstatat),
    SCMP_SYS(statx),
    SCMP_SYS(getdents64),
    SCMP_SYS(pipe2),
    SCMP_SYS(eventfd2),
    /* Sockets */
    SCMP_SYS(connect),
    SCMP_SYS(bind),
    SCMP_SYS(shutdown),
    SCMP_SYS(getsockname),
    SCMP_SYS(getpeername),
    SCMP_SYS(getsockopt),
    SCMP_SYS(setsockopt),
    SCMP_SYS(sendto),
    SCMP_SYS(sendmsg),
    SCMP_SYS(sendmmsg),
    SCMP_SYS(recvfrom),
    SCMP_SYS(recvmsg),
    /* Waiting */
    SCMP_SYS(epoll_ctl),
    SCMP_SYS(epoll_wait),
    SCMP_SYS(epoll_pwait),
    SCMP_SYS(epoll_pwait2),
    SCMP_SYS(poll),
    SCMP_SYS(ppoll),
    SCMP_SYS(futex),
    SCMP_SYS(sched_yield),
    SCMP_SYS(restart_syscall),
    SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday),
    SCMP_SYS(clock_nanosleep),
    /* Memory and threads */
    SCMP_SYS(brk),
    SCMP_SYS(mmap),
    SCMP_SYS(mremap),
    SCMP_SYS(munmap),
    SCMP_SYS(mprotect),
    SCMP_SYS(madvise),
    SCMP_SYS(set_robust_list),
    SCMP_SYS(rseq),
    SCMP_SYS(rt_sigaction),
    SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(rt_sigreturn),
    SCMP_SYS(exit),
    SCMP_SYS(exit_group),
    /* Itself */
    SANITIZER_CALLS SCMP_SYS(getpid),
    SCMP_SYS(gettid),
    SCMP_SYS(getuid),
    SCMP_SYS(geteuid),
    SCMP_SYS(getgid),
    SCMP_SYS(getegid),
    SCMP_SYS(getrandom),
    SCMP_SYS(uname),
    SCMP_SYS(sysinfo),
    SCMP_SYS(sched_getaffinity),
};

static bool allow_reading(int ruleset, const char *path)
{
    cleanup_fd int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {
        LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR, folder};
    return folder < 0 ||
           syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* As for the sandbox, Landlock is a second wall where the kernel has it. */
static bool limit_reading(struct error *err)
{
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 0)
        return !is_fault(errno) || fail_errno(err, "cannot ask the kernel about Landlock");
    struct landlock_ruleset_attr handled = {2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1};
    cleanup_fd int ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    bool limited = ruleset >= 0;
    for (size_t i = 0; limited && i < COUNT_OF(readable); i++)
        limited = allow_reading(ruleset, readable[i]);

    /* It is often a link to a file that is replaced as networks come and go. */
    cleanup_arena struct arena arena = {0};
    cleanup_free char *resolver = realpath("/etc/resolv.conf", NULL);
    return (limited && (!resolver || allow_reading(ruleset, path_parent(&arena, resolver))) &&
            syscall(SYS_landlock_restrict_self, ruleset, 0) == 0) ||
           fail_errno(err, "cannot limit the gateway's files");
}

#define ALLOW(call, ...)                                                           \
    seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SCMP_SYS(call),                 \
                           COUNT_OF(((const struct scmp_arg_cmp[]){__VA_ARGS__})), \
                           (const struct scmp_arg_cmp[]){__VA_ARGS__})
#define BITS_ARE(argument, mask, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, bits)
#define IS(argument, value) BITS_ARE(argument, UINT32_MAX, value)

static int allow_calls(scmp_filter_ctx filter)
{
    enum {
        TYPE_MASK = 0xF
    };
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(allowed_calls); i++)
        result |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
    static const int commands[] = {F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        result |= ALLOW(fcntl, IS(1, commands[i]));
    return result | ALLOW(openat, BITS_ARE(2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY)) |
           ALLOW(socket, IS(0, AF_INET)) | ALLOW(socket, IS(0, AF_INET6)) |
           ALLOW(socket, IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)) |
           ALLOW(socketpair, BITS_ARE(1, TYPE_MASK, SOCK_STREAM)) | ALLOW(ioctl, IS(1, FIONREAD)) |
           ALLOW(clone, BITS_ARE(0, CLONE_THREAD, CLONE_THREAD)) | ALLOW(tgkill, IS(0, getpid()));
}

static bool limit_calls(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    bool limited = filter && allow_calls(filter) == 0 && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return limited || fail(err, "cannot limit the gateway's system calls");
}

bool confine(struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {0};
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_capset, &header, none) < 0)
        return fail_errno(err, "cannot give up the gateway's privileges");
    return limit_reading(err) && limit_calls(err);
}
