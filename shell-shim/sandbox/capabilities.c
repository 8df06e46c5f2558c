#include "shell-shim/sandbox/capabilities.h"

#include <errno.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool set_capabilities(unsigned effective, unsigned permitted, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {{effective, permitted}};
    return syscall(SYS_capset, &header, sets) == 0 || fail_errno(err, "cannot drop capabilities");
}

bool capabilities_limit(unsigned keep, struct error *err)
{
    return set_capabilities(keep, keep, err);
}

unsigned capabilities_use(unsigned effective)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    struct error ignored;
    if (syscall(SYS_capget, &header, sets) < 0 ||
        !set_capabilities(effective, sets[0].permitted, &ignored))
        _exit(EXIT_WEIR_FAILED);
    return sets[0].effective;
}

bool capabilities_bound(unsigned keep, struct error *err)
{
    /* Looking is much quicker than dropping. It fails past the last that this kernel has. */
    for (int capability = 0, held; (held = prctl(PR_CAPBSET_READ, capability, 0, 0, 0)) >= 0;
         capability++) {
        if (held && !(capability < 32 && keep >> capability & 1) &&
            prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return fail_errno(err, "cannot give up privileges");
    }
    return errno == EINVAL || fail_errno(err, "cannot give up privileges");
}

static bool forbid_regaining(unsigned keep, struct error *err)
{
    if (!capabilities_bound(keep, err))
        return false;
    /* Those that are kept survive an exec only because root's are renewed by it. */
    if ((!keep && prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED, 0, 0, 0) < 0) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(err, "cannot give up privileges");
    return true;
}

bool capabilities_give_up(unsigned keep, struct error *err)
{
    return forbid_regaining(keep, err) && capabilities_limit(keep, err);
}

bool capabilities_give_up_at_exec(unsigned dormant, struct error *err)
{
    return forbid_regaining(0, err) && set_capabilities(0, dormant, err);
}
