/* For LD_PRELOAD into Weir: counts the system calls and allocations of all its processes, or makes
 * one fail. SABOTEUR names the file that they all share, a `struct board`.
 *
 * A site is a place from which a function is called, at one depth of the stack, in one kind of
 * process. It is the same in every run of a build, however the processes interleave. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

enum how {
    COUNT,
    ONCE,
    LASTING, /* and so does every later call of that process which fails with the same error */
    KILL,    /* the process dies in place of the call */
};

enum {
    SITES = 1 << 16,
    DEEPEST_STACK = 1 << 20,
    MOST_VARIABLES = 16,
};

/* tests/endurance/sabotage.py has the same layout. */
struct board {
    uint64_t how, site, nth;
    _Atomic uint64_t calls;
    uint64_t crash;   /* the signal of a child that crashed */
    char stack[4056]; /* of the call that failed: a file and an offset on each line */
    struct {
        _Atomic uint64_t site, calls;
        char process[16], function[32];
    } census[SITES];
};

/* Each function, with an error that it can give. Those that cannot fail are left out. */
/* clang-format off */
#define MINUS_ONE(F) \
    F(accept4, EMFILE) F(dup, EMFILE) F(epoll_create1, EMFILE) F(eventfd, EMFILE) \
    F(fsmount, EMFILE) F(fsopen, EMFILE) F(fspick, EMFILE) F(inotify_init1, EMFILE) \
    F(memfd_create, EMFILE) F(mkostemp, EMFILE) F(open, EMFILE) F(open64, EMFILE) \
    F(__open_2, EMFILE) F(openat, EMFILE) F(__openat_2, EMFILE) F(open_tree, EMFILE) \
    F(pipe, EMFILE) F(pipe2, EMFILE) F(posix_openpt, EMFILE) F(signalfd, EMFILE) \
    F(socket, EMFILE) F(socketpair, EMFILE) F(timerfd_create, EMFILE) F(getifaddrs, EMFILE) \
    F(fallocate, ENOSPC) F(fsetxattr, ENOSPC) F(ftruncate, ENOSPC) F(ftruncate64, ENOSPC) \
    F(inotify_add_watch, ENOSPC) F(linkat, ENOSPC) F(mkdir, ENOSPC) F(mkdirat, ENOSPC) \
    F(mknodat, ENOSPC) F(pwrite, ENOSPC) F(pwrite64, ENOSPC) F(rename, ENOSPC) \
    F(renameat, ENOSPC) F(renameat2, ENOSPC) F(sendfile, ENOSPC) F(setxattr, ENOSPC) \
    F(symlink, ENOSPC) F(symlinkat, ENOSPC) F(write, ENOSPC) F(writev, ENOSPC) \
    F(fdatasync, EIO) F(fsync, EIO) F(getdents64, EIO) F(pread, EIO) F(pread64, EIO) \
    F(__pread_chk, EIO) F(read, EIO) F(__read_chk, EIO) F(rmdir, EIO) F(syncfs, EIO) \
    F(unlink, EIO) F(unlinkat, EIO) F(clone, EAGAIN) F(fork, EAGAIN) F(timer_create, EAGAIN) \
    F(access, ENOMEM) F(bind, ENOMEM) F(chdir, ENOMEM) F(chmod, ENOMEM) F(close_range, ENOMEM) \
    F(connect, ENOMEM) F(dup2, ENOMEM) F(dup3, ENOMEM) F(epoll_ctl, ENOMEM) F(execv, ENOMEM) \
    F(execve, ENOMEM) F(execvp, ENOMEM) F(execvpe, ENOMEM) F(faccessat, ENOMEM) \
    F(fchdir, ENOMEM) F(fchmod, ENOMEM) F(fchmodat, ENOMEM) F(fchownat, ENOMEM) \
    F(fgetxattr, ENOMEM) F(flock, ENOMEM) \
    F(fsconfig, ENOMEM) F(fstat, ENOMEM) F(fstat64, ENOMEM) F(fstatat, ENOMEM) \
    F(fstatfs, ENOMEM) F(fstatvfs, ENOMEM) F(getpeername, ENOMEM) F(getrandom, ENOMEM) \
    F(getsockname, ENOMEM) F(getsockopt, ENOMEM) F(getxattr, ENOMEM) F(ioctl, ENOMEM) \
    F(listen, ENOMEM) F(lstat, ENOMEM) F(lstat64, ENOMEM) F(mmap, ENOMEM) F(mmap64, ENOMEM) \
    F(mount, ENOMEM) F(mount_setattr, ENOMEM) F(move_mount, ENOMEM) F(mremap, ENOMEM) \
    F(poll, ENOMEM) F(__poll_chk, ENOMEM) F(prctl, ENOMEM) F(prlimit, ENOMEM) \
    F(process_vm_readv, ENOMEM) F(process_vm_writev, ENOMEM) F(readlink, ENOMEM) \
    F(__readlink_chk, ENOMEM) F(readlinkat, ENOMEM) F(__readlinkat_chk, ENOMEM) F(recv, ENOMEM) \
    F(__recv_chk, ENOMEM) F(recvfrom, ENOMEM) F(recvmsg, ENOMEM) F(sched_setaffinity, ENOMEM) \
    F(send, ENOMEM) F(sendmsg, ENOMEM) F(sendto, ENOMEM) F(setns, ENOMEM) F(setrlimit, ENOMEM) \
    F(setsockopt, ENOMEM) F(stat, ENOMEM) F(stat64, ENOMEM) F(statfs, ENOMEM) F(statx, ENOMEM) \
    F(umount2, ENOMEM) F(unshare, ENOMEM) F(utimensat, ENOMEM) F(scandir, ENOMEM) F(chroot, ENOMEM)
#define NULL_POINTER(F) \
    F(fopen, EMFILE) F(opendir, EMFILE) F(setmntent, EMFILE) F(mkdtemp, ENOSPC) F(readdir, EIO) \
    F(fdopendir, ENOMEM) F(getcwd, ENOMEM) F(realpath, ENOMEM) F(__realpath_chk, ENOMEM)
#define ERROR_NUMBER(F) F(posix_spawn, EAGAIN) F(pthread_create, EAGAIN)
#define SPECIAL(F) F(syscall, 0) F(ptrace, 0) F(fcntl, 0) F(fcntl64, 0) F(fexecve, 0) F(waitpid, 0)
#define ALL(F) MINUS_ONE(F) NULL_POINTER(F) ERROR_NUMBER(F) SPECIAL(F)
#define NUMBERED(F) \
    F(openat2, EMFILE) F(pidfd_getfd, EMFILE) F(pidfd_open, EMFILE) F(clone, EAGAIN) \
    F(clone3, EAGAIN) F(mknodat, ENOSPC) F(capset, ENOMEM) F(landlock_add_rule, ENOMEM) \
    F(landlock_create_ruleset, ENOMEM) F(landlock_restrict_self, ENOMEM) F(pivot_root, ENOMEM) \
    F(seccomp, ENOMEM)
/* clang-format on */

/* On x86-64 and aarch64 this passes on the arguments of any of them, variadic or not. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g
#define REAL(name) ((long (*)(PARAMETERS))look_up(&real_##name, #name))
#define PASS_ON(name) REAL(name)(a, b, c, d, e, f, g)
#define HOOK(name)                               \
    long hook_##name(PARAMETERS) __asm__(#name); \
    long hook_##name(PARAMETERS)
#define FAILS(name, error) \
    fails(name, error, (uintptr_t)__builtin_return_address(0), __builtin_frame_address(0))

#define DECLARE(name, error) static void *real_##name;
ALL(DECLARE)

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own
extern char *__libc_stack_end;
long __libc_malloc(PARAMETERS), __libc_calloc(PARAMETERS), __libc_realloc(PARAMETERS);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static struct board *board;
static const char *helper; /* "gateway" or "unpack", in those */
static pid_t first_process;
static int lasting_error;
static char preload[4096], board_path[4096];
static __thread __attribute__((tls_model("initial-exec"))) char above_threads_stack;

static void *look_up(void **real, const char *name)
{
    return *real ? *real : (*real = dlsym(RTLD_NEXT, name));
}

/* All is looked up now, since a child that shares its parent's memory cannot. */
__attribute__((constructor)) static void start(void)
{
#define LOOK_UP(name, error) look_up(&real_##name, #name);
    ALL(LOOK_UP)
    const char *path = getenv("SABOTEUR"), *library = getenv("LD_PRELOAD");
    const char *name = program_invocation_short_name;
    if (strcmp(name, "weir-gateway") == 0 || strcmp(name, "weir-unpack") == 0)
        helper = name + strlen("weir-");
    if (!path || !library || !(helper || strcmp(name, "weir") == 0))
        return;
    snprintf(preload, sizeof preload, "LD_PRELOAD=%s", library);
    snprintf(board_path, sizeof board_path, "SABOTEUR=%s", path);
    first_process = getpid();
    int fd = open(path, O_RDWR);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (board == MAP_FAILED)
        abort();
    close(fd);
}

static const char *kind_of_process(void)
{
    pid_t pid = getpid();
    return helper ?: pid == first_process ? "broker" : pid == 1 ? "shim" : "child";
}

static uint64_t mix(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001B3;
    return hash;
}

/* Only an address's place within its page is the same in every run. */
static uint64_t site_of(const char *process, const char *function, uintptr_t caller, char *frame)
{
    uint64_t depth = &above_threads_stack - frame;
    if (depth > DEEPEST_STACK)
        depth = __libc_stack_end - frame;
    if (depth > DEEPEST_STACK)
        depth = (uintptr_t)frame % 4096;
    return mix(mix(depth << 12 | caller % 4096, process), function) >> 16;
}

static void count(uint64_t site, const char *process, const char *function)
{
    for (size_t tries = 0; tries < SITES; tries++) {
        __auto_type entry = &board->census[(site + tries) % SITES];
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&entry->site, &found, site)) {
            snprintf(entry->process, sizeof entry->process, "%s", process);
            snprintf(entry->function, sizeof entry->function, "%s", function);
        } else if (found != site) {
            continue;
        }
        entry->calls++;
        return;
    }
    abort();
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *unused)
{
    (void)unused;
    char *address = (char *)_Unwind_GetIP(context) - 1; // NOLINT(performance-no-int-to-ptr)
    size_t used = strlen(board->stack);
    Dl_info found;
    if (dladdr(address, &found))
        snprintf(board->stack + used, sizeof board->stack - used, "%s %tx\n", found.dli_fname,
                 address - (char *)found.dli_fbase);
    return _URC_NO_REASON;
}

static bool fails(const char *function, int error, uintptr_t caller, char *frame)
{
    if (!board)
        return false;
    if (error != lasting_error) {
        const char *process = kind_of_process();
        uint64_t site = site_of(process, function, caller, frame);
        if (board->how == COUNT)
            count(site, process, function);
        if (site != board->site || ++board->calls != board->nth)
            return false;
        _Unwind_Backtrace(note_frame, NULL);
        if (board->how == KILL) /* which no signal of its own does to a process 1 */
            _exit(128 + SIGKILL);
        lasting_error = board->how == LASTING ? error : 0;
    }
    errno = error;
    return true;
}

#define FAIL_WITH(name, error, result)                           \
    HOOK(name)                                                   \
    {                                                            \
        return FAILS(#name, (error)) ? (result) : PASS_ON(name); \
    }
#define WITH_MINUS_ONE(name, error) FAIL_WITH(name, error, -1)
#define WITH_NULL_POINTER(name, error) FAIL_WITH(name, error, 0)
#define WITH_ERROR_NUMBER(name, error) FAIL_WITH(name, error, error)
MINUS_ONE(WITH_MINUS_ONE)
NULL_POINTER(WITH_NULL_POINTER)
ERROR_NUMBER(WITH_ERROR_NUMBER)

/* AddressSanitizer has its own, so these are not called under it. */
#define ALLOCATOR(name)                                                       \
    HOOK(name)                                                                \
    {                                                                         \
        return FAILS(#name, ENOMEM) ? 0 : __libc_##name(a, b, c, d, e, f, g); \
    }
ALLOCATOR(malloc)
ALLOCATOR(calloc)
ALLOCATOR(realloc)

HOOK(syscall)
{
#define BY_NUMBER(name, error)                  \
    if (a == SYS_##name && FAILS(#name, error)) \
        return -1;
    NUMBERED(BY_NUMBER)
    return PASS_ON(syscall);
}

/* Flags take no memory, nor does giving up a lock. */
static bool fcntl_can_fail(int command, long argument)
{
    const struct flock *lock = (const struct flock *)argument; // NOLINT(performance-no-int-to-ptr)
    return command != F_GETFD && command != F_SETFD && command != F_GETFL && command != F_SETFL &&
           !(command == F_SETLK && lock->l_type == F_UNLCK);
}

HOOK(fcntl)
{
    return fcntl_can_fail((int)b, c) && FAILS("fcntl", ENOMEM) ? -1 : PASS_ON(fcntl);
}

HOOK(fcntl64)
{
    return fcntl_can_fail((int)b, c) && FAILS("fcntl64", ENOMEM) ? -1 : PASS_ON(fcntl64);
}

/* The other requests fail only if the process has gone. */
HOOK(ptrace)
{
    int request = (int)a;
    bool can_fail = request == PTRACE_SEIZE || request == PTRACE_GETREGSET ||
                    request == PTRACE_SETREGSET || request == PTRACE_PEEKDATA ||
                    request == PTRACE_POKEDATA || request == PTRACE_PEEKTEXT ||
                    request == PTRACE_POKETEXT;
    return can_fail && FAILS("ptrace", ENOMEM) ? -1 : PASS_ON(ptrace);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved

/* Weir gives its helpers an environment without this library. */
int fexecve(int fd, char *const *argv, char *const *env)
{
    char *more[MOST_VARIABLES] = {preload, board_path};
    for (size_t i = 0; env[i] && i + 3 < MOST_VARIABLES; i++)
        more[i + 2] = env[i];
    int (*real)(int, char *const *, char *const *) = look_up(&real_fexecve, "fexecve");
    return FAILS("fexecve", ENOMEM) ? -1 : real(fd, argv, board ? more : env);
}

pid_t waitpid(pid_t pid, int *status, int options)
{
    int own = 0;
    status = status ? status : &own;
    pid_t (*real)(pid_t, int *, int) = look_up(&real_waitpid, "waitpid");
    pid_t found = real(pid, status, options);
    int number = found > 0 && WIFSIGNALED(*status) ? WTERMSIG(*status) : 0;
    if (board && (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGABRT))
        board->crash = number;
    return found;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
