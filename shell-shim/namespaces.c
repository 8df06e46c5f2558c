#include "shell-shim/namespaces.h"

#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/arena.h"
#include "common/file.h"

static bool setting_is(const char *path, const char *value)
{
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    return file_read(AT_FDCWD, path, 64, &text, &ignored) &&
           starts_with(buffer_string(&text), value);
}

static void add_apparmor_profile(struct error *err)
{
    cleanup_free char *program = realpath("/proc/self/exe", NULL);
    error_append(err,
                 " To exempt this one program, save this as /etc/apparmor.d/weir and run "
                 "`sudo apparmor_parser -r /etc/apparmor.d/weir`:\n\n"
                 "abi <abi/4.0>,\n"
                 "include <tunables/global>\n"
                 "profile weir \"%s\" flags=(unconfined) {\n"
                 "  userns,\n"
                 "}",
                 program ? program : "/usr/bin/weir");
}

/* Adds the likely cause and its remedy to a refusal by the kernel. Returns false. */
static bool explain(struct error *err)
{
    if (err->code == ENOSPC) {
        error_append(err,
                     "\nThis machine allows no more namespaces. Raise user.max_user_namespaces "
                     "and the other user.max_*_namespaces settings with sysctl.");
    } else if (err->code != EPERM && err->code != EACCES) {
        error_append(err, "\nWeir needs Linux 5.19 or later, built with user namespaces.");
    } else if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0")) {
        error_append(err, "\nUser namespaces are switched off for ordinary users. An administrator "
                          "can run `sysctl kernel.unprivileged_userns_clone=1`.");
    } else if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1")) {
        error_append(err, "\nAppArmor restricts user namespaces on this machine.");
        add_apparmor_profile(err);
    } else {
        error_append(err,
                     "\nSomething restricts user namespaces here. Weir cannot run inside Weir. "
                     "Start a container with `--security-opt seccomp=unconfined --security-opt "
                     "apparmor=unconfined --security-opt systempaths=unconfined`. On Ubuntu, "
                     "the cause is usually AppArmor.");
        add_apparmor_profile(err);
    }
    return false;
}

/* Yama's lower settings yield to the shim's CAP_SYS_PTRACE. */
bool tracing_check_allowed(struct error *err)
{
    return !setting_is("/proc/sys/kernel/yama/ptrace_scope", "3") ||
           fail(err, "this machine forbids all tracing, which Weir needs to verify each exec.\n"
                     "An administrator can lower kernel.yama.ptrace_scope from 3 to 2 in "
                     "/etc/sysctl.d, and restart the machine.");
}

pid_t namespaces_fork(struct error *err)
{
    unsigned long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                          CLONE_NEWUTS | CLONE_NEWCGROUP;
    pid_t pid = syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0) {
        error_set_errno(err, "cannot create the sandbox's namespaces");
        if (err->code != EAGAIN && err->code != ENOMEM)
            explain(err);
    }
    return pid;
}

static bool write_own(const char *file, const char *text, struct error *err)
{
    return file_write(AT_FDCWD, file, 0, 0, span_of(text), err);
}

static bool map_identity(uid_t uid, gid_t gid, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    return write_own("/proc/self/uid_map", arena_printf(&arena, "%u %u 1", uid, uid), err) &&
           write_own("/proc/self/setgroups", "deny", err) &&
           write_own("/proc/self/gid_map", arena_printf(&arena, "%u %u 1", gid, gid), err);
}

static bool detach_from_host_mounts(struct error *err)
{
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 ||
           fail_errno(err, "cannot mount in the sandbox's namespace");
}

bool namespaces_set_up(uid_t uid, gid_t gid, struct error *err)
{
    return (map_identity(uid, gid, err) && detach_from_host_mounts(err)) || explain(err);
}

bool capabilities_limit(unsigned keep, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{.effective = keep, .permitted = keep}};
    return syscall(SYS_capset, &header, sets) == 0 || fail_errno(err, "cannot drop capabilities");
}

bool capabilities_forbid_gaining(struct error *err)
{
    /* EINVAL marks the end of the capabilities that this kernel has. */
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    return (errno == EINVAL &&
            prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED, 0, 0, 0) == 0 &&
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           fail_errno(err, "cannot give up privileges");
}
