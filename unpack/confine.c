#include "unpack/confine.h"

#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "common/file.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/mount.h"
#include "shell-shim/sandbox/namespaces.h"

/* Those without "at" exist only on x86-64. */
static const char *const allowed_calls[] = {
    "read",         "pread64",     "write",      "writev",        "close",     "lseek",
    "fstat",        "newfstatat",  "statx",      "getdents64",    "openat",    "openat2",
    "faccessat",    "faccessat2",  "readlink",   "readlinkat",    "mkdir",     "mkdirat",
    "symlink",      "symlinkat",   "linkat",     "unlink",        "unlinkat",  "rmdir",
    "rename",       "renameat",    "chmod",      "fchmodat",      "utimensat", "brk",
    "mmap",         "mremap",      "munmap",     "mprotect",      "madvise",   "futex",
    "getpid",       "gettid",      "getrandom",  "clock_gettime", "sysinfo",   "rt_sigprocmask",
    "rt_sigreturn", "sigaltstack", "exit_group",
};

/* Root needs no user namespace, in which it could not read other users' files. */
static bool own_mounts(struct error *err)
{
    struct identity user = own_identity();
    if (unshare(CLONE_NEWNS) == 0)
        return true;
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0
               ? namespaces_set_up(user, user, err)
               : fail_errno(err, "cannot create its namespaces (`weir doctor` says why)");
}

/* At the top of a detached mount, ".." leads nowhere. It stays until the process ends. */
static int detach(const char *path, uint64_t attributes, struct error *err)
{
    int tree = mount_copy(AT_FDCWD, path,
                          attributes | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    if (tree < 0)
        error_set_errno(err, "cannot mount %s", path);
    return tree;
}

static int open_source(const char *path, struct error *err)
{
    int tree = detach(path, MOUNT_ATTR_RDONLY, err);
    if (tree < 0)
        return -1;
    int fd = open(own_fd_path(tree).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_set_errno(err, "cannot read it");
    return fd;
}

static bool enter(const char *destination, struct error *err)
{
    int tree = detach(destination, 0, err);
    return tree >= 0 &&
           ((fchdir(tree) == 0 && chroot(".") == 0) || fail_errno(err, "cannot change its root"));
}

static bool limit_calls(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    bool limited = filter;
    for (size_t i = 0; limited && i < COUNT_OF(allowed_calls); i++)
        limited = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
                                   seccomp_syscall_resolve_name(allowed_calls[i]), 0) == 0;
    /* For listing folders. Other commands could send signals. */
    static const int commands[] = {F_GETFL, F_SETFD};
    for (size_t i = 0; limited && i < COUNT_OF(commands); i++)
        limited = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
                                   SCMP_A1(SCMP_CMP_EQ, commands[i])) == 0;
    limited = limited && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return limited || fail(err, "cannot limit its system calls");
}

int confine_unpacker(const char *source, const char *destination, struct error *err)
{
    if (!own_mounts(err))
        return -1;
    cleanup_fd int fd = open_source(source, err);
    /* If the broker has died already, the first report to it ends this process. */
    bool confined = fd >= 0 && enter(destination, err) &&
                    capabilities_limit(1 << CAP_DAC_OVERRIDE, err) &&
                    (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 ||
                     fail_errno(err, "cannot arrange to end with Weir")) &&
                    limit_calls(err);
    return confined ? take_fd(&fd) : -1;
}
