#include "shell-shim/limits/headcount.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "common/file.h"
#include "shell-shim/limits/census.h"
#include "shell-shim/limits/setting.h"
#include "shell-shim/sandbox/mount.h"

enum {
    RESERVED_IDS = 300, /* below these, none is given out a second time */
    LEAST_IDS_PER_PROCESSOR = 8,
};
#define IDS_OF_A_NEW_NAMESPACE "4194304\n"

/* Before Linux 6.14 there is one pid_max, and root would change it for the whole machine. */
static bool namespaces_have_pid_max(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "6.14") >= 0;
}

enum headcount_means headcount_means(int64_t most)
{
    if (getuid() != 0)
        return BY_RLIMIT;
    bool is_in_range =
        most > 1 && RESERVED_IDS + most > LEAST_IDS_PER_PROCESSOR * sysconf(_SC_NPROCESSORS_CONF);
    return is_in_range && namespaces_have_pid_max() ? BY_PID_MAX : BY_WATCHDOG;
}

bool headcount_set_rlimit(pid_t pid, int64_t most, struct error *err)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NPROC, &limit);
    limit = (struct rlimit){MIN(limit.rlim_cur, (rlim_t)most), MIN(limit.rlim_max, (rlim_t)most)};
    return prlimit(pid, RLIMIT_NPROC, &limit, NULL) == 0 ||
           fail_errno(err, "cannot enforce \"limits.processes\"");
}

/* The sandbox's /proc is read-only, so this makes one that is mounted nowhere. */
bool headcount_narrow_ids(int64_t count)
{
    static const char pid_max[] = "sys/kernel/pid_max";
    cleanup_fd int proc = mount_new_proc(0);
    cleanup_buffer struct buffer former = {0};
    struct error ignored;
    return namespaces_have_pid_max() && getpid() == 1 && proc >= 0 &&
           file_read(proc, pid_max, 64, &former, &ignored) &&
           span_is(buffer_span(&former), IDS_OF_A_NEW_NAMESPACE) &&
           (census_newest() >= RESERVED_IDS ||
            setting_write(proc, "sys/kernel/ns_last_pid", RESERVED_IDS - 1, &ignored)) &&
           setting_write(proc, pid_max, RESERVED_IDS + count, &ignored);
}
