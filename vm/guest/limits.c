#include "vm/guest/limits.h"

#include <sys/mount.h>

#include "common/file.h"
#include "shell-shim/limits/cgroup.h"
#include "shell-shim/process/procfs.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define SANDBOX_CGROUP CGROUP_ROOT "/sandbox"

/* For init, the shim, and what the kernel charges to no cgroup. */
#define RESERVED_BYTES (INT64_C(24) << 20)
enum {
    RESERVED_SHARE = 32
};

/* From Linux 6.0, the option spares each command a wait of milliseconds as it moves in. */
bool limits_prepare(struct error *err)
{
    if ((mount("none", CGROUP_ROOT, "cgroup2", 0, "favordynmods") < 0 &&
         mount("none", CGROUP_ROOT, "cgroup2", 0, NULL) < 0) ||
        mkdir(SANDBOX_CGROUP, 0755) < 0)
        return fail_errno(err, "cannot make the guest's cgroup");
    return file_write(AT_FDCWD, CGROUP_ROOT "/cgroup.subtree_control", 0, 0,
                      SPAN(CGROUP_CONTROLLERS), err);
}

bool limits_apply(struct plan *plan, struct error *err)
{
    cleanup_buffer struct buffer counts = {0};
    if (!file_read(AT_FDCWD, "/proc/meminfo", 1 << 16, &counts, err))
        return false;
    int64_t spare = proc_bytes(proc_value(&counts, "MemAvailable") ?: "0");
    cleanup_fd int folder = open(SANDBOX_CGROUP, O_PATH | O_CLOEXEC);
    return cgroup_open(&plan->cgroup, folder, spare - spare / RESERVED_SHARE - RESERVED_BYTES,
                       plan->ceilings.most[CEILING_PROCESSES], err) ||
           fail_within(err, "cannot enforce \"limits\" in the guest");
}
