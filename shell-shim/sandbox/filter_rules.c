/* The sandbox's system call rules. This is a build tool: it has libseccomp compile them, and prints
 * the programs as C for filter.c, which saves every session the milliseconds that compiling takes.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "shell-shim/process/lineage.h"

/* Any other call fails with ENOSYS, as on an older kernel, so a new call is closed until it has
 * been reviewed. That covers io_uring, BPF, key rings, userfaultfd, perf, file handles, and clone3,
 * whose flags a filter cannot see. Names that an architecture lacks are passed over. */
static const char *const known_calls[] = {
    /* Files */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl fdatasync flock "
    "fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl lchown link linkat "
    "lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2 pipe pipe2 pread64 "
    "preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv rename "
    "renameat renameat2 rmdir sendfile splice stat statfs statx symlink symlinkat sync "
    "sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes vmsplice "
    "write writev fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr "
    "llistxattr lremovexattr lsetxattr removexattr setxattr",
    /* Waiting */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_waitv get_robust_list inotify_add_watch inotify_init inotify_init1 "
    "inotify_rm_watch io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit poll "
    "ppoll pselect6 select set_robust_list",
    /* Memory */
    "brk get_mempolicy madvise mbind membarrier memfd_create mincore mlock mlock2 mlockall mmap "
    "mprotect mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    "set_mempolicy",
    /* Processes */
    "arch_prctl capget capset clone exit exit_group fork getcpu getegid geteuid getgid getgroups "
    "getpgid getpgrp getpid getppid getpriority getrandom getresgid getresuid getrlimit getrusage "
    "getsid gettid getuid ioprio_get ioprio_set landlock_add_rule landlock_create_ruleset "
    "landlock_restrict_self personality pidfd_open prctl prlimit64 process_vm_readv ptrace rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam "
    "sched_setscheduler sched_yield seccomp set_tid_address setfsgid setfsuid setgid setgroups "
    "setpgid setpriority setregid setresgid setresuid setreuid setrlimit setsid setuid sysinfo "
    "times uname unshare vfork wait4 waitid",
    /* Signals and time */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep pause "
    "pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd "
    "signalfd4 tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime tkill",
    /* Sockets and IPC, all within the sandbox's namespaces */
    "accept accept4 bind getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg "
    "sendmmsg sendmsg sendto setsockopt shutdown socket socketpair mq_getsetattr mq_notify mq_open "
    "mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop "
    "semtimedop shmat shmctl shmdt shmget",
};

/* Those that libseccomp may be too old to name. Calls this new have one number everywhere. The
 * others since Linux 5.19 stay closed: programs fall back from fchmodat2 and the *xattrat calls,
 * and statmount, listmount and cachestat tell of the host. */
enum {
    MAP_SHADOW_STACK = 453,
    FUTEX_WAKE_CALL = 454,
    FUTEX_WAIT_CALL = 455,
    FUTEX_REQUEUE_CALL = 456,
    MSEAL = 462,
};
static const int newer_calls[] = {MAP_SHADOW_STACK, FUTEX_WAKE_CALL, FUTEX_WAIT_CALL,
                                  FUTEX_REQUEUE_CALL, MSEAL};

/* Refused as they are for any unprivileged user, which programs report more clearly than ENOSYS. */
static const char privileged_calls[] =
    "chroot clock_settime fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_tree "
    "pidfd_getfd pivot_root process_vm_writev reboot setdomainname sethostname setns settimeofday "
    "umount2";

static void must(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "filter_rules: %s: %s\n", what, strerror(-result));
        exit(1);
    }
}

static void add_rule(scmp_filter_ctx filter, uint32_t action, const char *call, size_t count,
                     const struct scmp_arg_cmp *conditions)
{
    int number = seccomp_syscall_resolve_name(call);
    if (number == __NR_SCMP_ERROR)
        must(-ENOSYS, call);
    if (number >= 0)
        must(seccomp_rule_add_array(filter, action, number, count, conditions), call);
}

static void add_calls(scmp_filter_ctx filter, uint32_t action, const char *names)
{
    cleanup_free char *copy = strdup(names);
    for (char *rest = copy, *call; (call = strsep(&rest, " "));)
        add_rule(filter, action, call, 0, NULL);
}

#define RULE(action, call, ...)                                                            \
    add_rule(filter, action, call, COUNT_OF(((const struct scmp_arg_cmp[]){__VA_ARGS__})), \
             (const struct scmp_arg_cmp[]){__VA_ARGS__})
#define REFUSE(code, call, ...) RULE(SCMP_ACT_ERRNO(code), call, __VA_ARGS__)
#define BITS_ARE(argument, mask, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, bits)
#define HAS(argument, bits) BITS_ARE(argument, bits, bits)
/* The kernel ignores the upper half of a 32-bit argument, so a rule must too. */
#define IS(argument, value) BITS_ARE(argument, UINT32_MAX, value)

static void allow_known_calls(scmp_filter_ctx filter)
{
    for (size_t i = 0; i < COUNT_OF(known_calls); i++)
        add_calls(filter, SCMP_ACT_ALLOW, known_calls[i]);
    for (size_t i = 0; i < COUNT_OF(newer_calls); i++)
        must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, newer_calls[i], 0), "a newer call");
}

static void list_calls(scmp_filter_ctx filter)
{
    allow_known_calls(filter);
    add_calls(filter, SCMP_ACT_ERRNO(EPERM), privileged_calls);
    add_calls(filter, SCMP_ACT_NOTIFY, "execve execveat connect");
}

/* QEMU and virtiofsd, which are given their sockets, and add filters of their own. */
static void list_helper_calls(scmp_filter_ctx filter)
{
    allow_known_calls(filter);
    add_calls(filter, SCMP_ACT_ALLOW, "execve chroot");
}

/* virtiofsd gives up unless it can drop its groups, which no user namespace of ours allows. */
static void check_helper(scmp_filter_ctx filter)
{
    add_calls(filter, SCMP_ACT_ERRNO(0), "setgroups");
    add_calls(filter, SCMP_ACT_ERRNO(EPERM), "ptrace process_vm_readv");
}

/* The host's end of a microVM's channel. The last line is for the sanitizers. */
static void list_relay_calls(scmp_filter_ctx filter)
{
    add_calls(filter, SCMP_ACT_ALLOW,
              "read write close fcntl pipe2 poll ppoll epoll_create1 epoll_ctl epoll_wait "
              "epoll_pwait socket socketpair bind listen getsockname connect accept4 shutdown "
              "setsockopt sendto sendmsg pread64 lseek "
              "recvmsg brk mmap mremap munmap mprotect madvise futex clone rseq set_robust_list "
              "rt_sigaction rt_sigprocmask restart_syscall clock_gettime getrandom exit exit_group "
              "getpid gettid sigaltstack sched_getaffinity sched_yield");
}

/* One process may watch another but not change it, or judged arguments could be rewritten. */
static void check_ptrace(scmp_filter_ctx filter)
{
    enum {
        SETREGS = 13,
        SETFPREGS = 15,
        SETFPXREGS = 19,
        SET_THREAD_AREA = 26,
        ARCH_PRCTL = 30,
        SYSEMU = 31,
        SYSEMU_SINGLESTEP = 32,
        POKEMTETAGS = 34,
        SET_DISPATCH_CONFIG = 0x4210,
        SET_SYSCALL_INFO = 0x4212,
    };
    static const int attaching[] = {PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE};
    static const int writing[] = {
        PTRACE_POKETEXT,   PTRACE_POKEDATA,     PTRACE_POKEUSER,  PTRACE_SETREGSET, SETREGS,
        SETFPREGS,         SETFPXREGS,          SET_THREAD_AREA,  ARCH_PRCTL,       SYSEMU,
        SYSEMU_SINGLESTEP, SET_DISPATCH_CONFIG, SET_SYSCALL_INFO, POKEMTETAGS};
    for (size_t i = 0; i < COUNT_OF(attaching); i++)
        RULE(SCMP_ACT_NOTIFY, "ptrace", IS(0, attaching[i]));
    for (size_t i = 0; i < COUNT_OF(writing); i++)
        REFUSE(EPERM, "ptrace", IS(0, writing[i]));
}

/* Other families, AF_VSOCK among them, are not all confined by a network namespace. */
static void check_sockets(scmp_filter_ctx filter)
{
    for (int family = 0; family < AF_NETLINK; family++) {
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            REFUSE(EAFNOSUPPORT, "socket", SCMP_A0(SCMP_CMP_EQ, family));
    }
    REFUSE(EAFNOSUPPORT, "socket", SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    REFUSE(EAFNOSUPPORT, "socketpair", SCMP_A0(SCMP_CMP_NE, AF_UNIX));
    /* TCP Fast Open connects without calling connect. */
    REFUSE(EOPNOTSUPP, "sendto", HAS(3, MSG_FASTOPEN));
    REFUSE(EOPNOTSUPP, "sendmsg", HAS(2, MSG_FASTOPEN));
    REFUSE(EOPNOTSUPP, "sendmmsg", HAS(3, MSG_FASTOPEN));
}

static void check_arguments(scmp_filter_ctx filter)
{
    check_ptrace(filter);
    check_sockets(filter);
    /* A user namespace would bring back capabilities, and with them another view of the files. */
    REFUSE(EPERM, "clone", HAS(0, CLONE_NEWUSER));
    REFUSE(EPERM, "unshare", HAS(0, CLONE_NEWUSER));
    RULE(SCMP_ACT_NOTIFY, "clone", BITS_ARE(0, CLONE_FS | CLONE_THREAD | CLONE_NEWUSER, CLONE_FS));
    REFUSE(EBUSY, "seccomp", IS(0, SECCOMP_SET_MODE_FILTER),
           HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER));
    REFUSE(EPERM, "ioctl", IS(1, TIOCSTI));
    REFUSE(EPERM, "ioctl", IS(1, TIOCLINUX));
    REFUSE(EPERM, "setrlimit", IS(0, LINEAGE_LIMIT));
    REFUSE(EPERM, "prlimit64", SCMP_A2(SCMP_CMP_NE, 0), SCMP_A0(SCMP_CMP_EQ, 0),
           IS(1, LINEAGE_LIMIT));
    RULE(SCMP_ACT_NOTIFY, "prlimit64", SCMP_A2(SCMP_CMP_NE, 0), SCMP_A0(SCMP_CMP_NE, 0));
}

static void check_chmod(scmp_filter_ctx filter, const char *call, int mode)
{
    REFUSE(EPERM, call, HAS(mode, S_ISUID));
    RULE(SCMP_ACT_NOTIFY, call, BITS_ARE(mode, S_ISUID | S_ISGID, S_ISGID));
}

/* Root's files belong to root on the host too, where a set-id bit would hand that out. */
static void check_root(scmp_filter_ctx filter)
{
    static const int bits[] = {S_ISUID, S_ISGID};
    for (size_t i = 0; i < COUNT_OF(bits); i++) {
        REFUSE(EPERM, "creat", HAS(1, bits[i]));
        REFUSE(EPERM, "mknod", HAS(1, bits[i]));
        REFUSE(EPERM, "mknodat", HAS(2, bits[i]));
        REFUSE(EPERM, "open", HAS(1, O_CREAT), HAS(2, bits[i]));
        REFUSE(EPERM, "open", HAS(1, O_TMPFILE), HAS(2, bits[i]));
        REFUSE(EPERM, "openat", HAS(2, O_CREAT), HAS(3, bits[i]));
        REFUSE(EPERM, "openat", HAS(2, O_TMPFILE), HAS(3, bits[i]));
    }
    add_calls(filter, SCMP_ACT_ERRNO(ENOSYS), "openat2");
    check_chmod(filter, "chmod", 1);
    check_chmod(filter, "fchmod", 1);
    check_chmod(filter, "fchmodat", 2);
    /* Programs expect root to be able to give files away, but the sandbox has no other user. */
    add_calls(filter, SCMP_ACT_ERRNO(0), "chown fchown fchownat lchown");
}

/* A Unix datagram names its recipient where no filter can see it. SOCK_RAW means the same. */
static void refuse_unix_datagrams(scmp_filter_ctx filter)
{
    enum {
        TYPE_MASK = 0xF
    };
    static const int types[] = {SOCK_DGRAM, SOCK_RAW};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        REFUSE(EACCES, "socket", IS(0, AF_UNIX), BITS_ARE(1, TYPE_MASK, types[i]));
        RULE(SCMP_ACT_NOTIFY, "socketpair", IS(0, AF_UNIX), BITS_ARE(1, TYPE_MASK, types[i]));
    }
}

/* Only those that take room, and so much of it that a loop of them would outrun any watch. */
static void watch_allocations(scmp_filter_ctx filter)
{
    RULE(SCMP_ACT_NOTIFY, "fallocate", SCMP_A3(SCMP_CMP_GE, 1 << 20),
         BITS_ARE(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE, 0));
}

static void notify_opens(scmp_filter_ctx filter, const char *call, int flags)
{
    /* With one of these, the other flags are ignored, or the file has no name. */
    const int harmless = O_PATH | (O_TMPFILE & ~O_DIRECTORY);
    static const int bits[] = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};
    for (size_t i = 0; i < COUNT_OF(bits); i++)
        RULE(SCMP_ACT_NOTIFY, call, BITS_ARE(flags, harmless | bits[i], bits[i]));
}

/* For these three, see files/change.c. */
static void judge_writes(scmp_filter_ctx filter)
{
    notify_opens(filter, "open", 1);
    notify_opens(filter, "openat", 2);
    add_calls(filter, SCMP_ACT_NOTIFY,
              "creat truncate link linkat symlink symlinkat mknod mknodat chmod fchmod fchmodat");
    add_calls(filter, SCMP_ACT_ERRNO(ENOSYS), "openat2"); /* its flags are out of sight */
}

static void judge_deletes(scmp_filter_ctx filter)
{
    add_calls(filter, SCMP_ACT_NOTIFY, "unlink unlinkat rmdir");
}

static void judge_changes(scmp_filter_ctx filter)
{
    add_calls(filter, SCMP_ACT_NOTIFY, "rename renameat renameat2 landlock_create_ruleset");
}

/* A process could otherwise widen its own set. */
static void check_affinity(scmp_filter_ctx filter)
{
    add_calls(filter, SCMP_ACT_NOTIFY, "sched_setaffinity");
}

static void print_program(const char *name, uint32_t otherwise, void (*add_rules)(scmp_filter_ctx))
{
    scmp_filter_ctx filter = seccomp_init(otherwise);
    cleanup_fd int compiled = memfd_create(name, 0);
    must(filter && compiled >= 0 ? 0 : -ENOMEM, name);
    /* The 32-bit and x32 calls have numbers of their own, which these rules do not cover. */
    must(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), name);
    must(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), name);
    add_rules(filter);
    must(seccomp_export_bpf(filter, compiled), name);
    seccomp_release(filter);

    printf("static const struct sock_filter %s[] = {\n", name);
    struct sock_filter step;
    for (off_t at = 0; pread(compiled, &step, sizeof step, at) == sizeof step; at += sizeof step)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    puts("};");
}

int main(void)
{
    enum {
        API_WITH_NOTIFY = 5
    }; /* whatever the kernel that runs this build has */
    must(seccomp_api_set(API_WITH_NOTIFY), "seccomp_api_set");
    print_program("call_rules", SCMP_ACT_ERRNO(ENOSYS), list_calls);
    print_program("helper_call_rules", SCMP_ACT_ERRNO(ENOSYS), list_helper_calls);
    print_program("helper_rules", SCMP_ACT_ALLOW, check_helper);
    print_program("relay_call_rules", SCMP_ACT_ERRNO(ENOSYS), list_relay_calls);
    print_program("argument_rules", SCMP_ACT_ALLOW, check_arguments);
    print_program("allocation_rules", SCMP_ACT_ALLOW, watch_allocations);
    print_program("root_rules", SCMP_ACT_ALLOW, check_root);
    print_program("unix_datagram_rules", SCMP_ACT_ALLOW, refuse_unix_datagrams);
    print_program("write_rules", SCMP_ACT_ALLOW, judge_writes);
    print_program("delete_rules", SCMP_ACT_ALLOW, judge_deletes);
    print_program("change_rules", SCMP_ACT_ALLOW, judge_changes);
    print_program("affinity_rules", SCMP_ACT_ALLOW, check_affinity);
    return fflush(stdout) != 0;
}
