#include "shell-shim/sandbox/obstacles.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "common/embed.h"
#include "common/fault.h"
#include "common/file.h"

EMBED_FILE(apparmor_profile, "shell-shim/sandbox/data/apparmor-profile")
#define PROGRAM_MARK "@PROGRAM@"

static bool setting_is(const char *path, const char *value)
{
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    return file_read(AT_FDCWD, path, 64, &text, &ignored) &&
           starts_with(buffer_string(&text), value);
}

static void blame_apparmor(struct error *err)
{
    cleanup_free char *program = realpath("/proc/self/exe", NULL);
    const char *before = apparmor_profile().data, *mark = strstr(before, PROGRAM_MARK);
    const char *after = mark + strlen(PROGRAM_MARK);
    error_append(err,
                 "\nAppArmor restricts user namespaces on this machine. To exempt this one "
                 "program, save the profile below as /etc/apparmor.d/weir and run `sudo "
                 "apparmor_parser -r /etc/apparmor.d/weir`. For a container, do that on its host, "
                 "and start it with `--security-opt apparmor=weir` (Docker) or an "
                 "`appArmorProfile` of type Localhost named weir (Kubernetes).\n\n%.*s%s%.*s",
                 (int)(mark - before), before, program ?: "/usr/bin/weir", (int)strlen(after) - 1,
                 after);
}

/* It names all three settings, since each would otherwise show only once the last was changed. */
static void blame_container(const char *cause, struct error *err)
{
    error_append(err,
                 "\n%s A container needs `--security-opt seccomp=unconfined --security-opt "
                 "apparmor=unconfined --security-opt systempaths=unconfined` (Docker), or a "
                 "`seccompProfile` and an `appArmorProfile` of type Unconfined, `procMount: "
                 "Unmasked` and `hostUsers: false` (Kubernetes).",
                 cause);
}

static void blame_restriction(enum namespace_step step, struct error *err)
{
    if (step == STEP_MAP_ROOT)
        error_append(err, "\nRoot needs CAP_SETFCAP for this. Run Weir as another user, or give "
                          "the container that capability.");
    /* A container sees its host's settings, so its own filter is suspected first. */
    if (step == STEP_CREATE && prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER)
        blame_container("A seccomp filter forbids them here. Weir cannot run inside Weir.", err);
    else if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"))
        blame_apparmor(err);
    else if (step == STEP_CREATE)
        error_append(err, "\nA chroot or a security module forbids user namespaces here.");
    else if (step != STEP_MAP_ROOT)
        blame_container("A security module, such as AppArmor, forbids it here.", err);
}

bool obstacle_explain(enum namespace_step step, struct error *err)
{
    if (err->code == EAGAIN || is_fault(err->code))
        return false;
    if (err->code == ENOSPC)
        error_append(err,
                     "\nThis machine allows no more namespaces. Raise user.max_user_namespaces "
                     "and the other user.max_*_namespaces settings with sysctl.");
    else if (err->code != EPERM && err->code != EACCES)
        error_append(err, "\nWeir needs Linux 5.19 or later, built with user namespaces.");
    else if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
        error_append(err, "\nUser namespaces are switched off for ordinary users. An administrator "
                          "can run `sysctl kernel.unprivileged_userns_clone=1`.");
    else
        blame_restriction(step, err);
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
