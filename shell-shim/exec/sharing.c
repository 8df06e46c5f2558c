#include "shell-shim/exec/sharing.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "shell-shim/limits/census.h"
#include "shell-shim/process/inspect.h"

static bool any_thread_shares_directory(pid_t pid, pid_t process)
{
    cleanup_dir DIR *threads = opendir(proc_path(process, "task").text);
    for (pid_t thread; (thread = proc_next_id(threads));) {
        long order = syscall(SYS_kcmp, pid, thread, KCMP_FS, 0, 0);
        if (order == 0 || (order < 0 && errno == ENOSYS))
            return true;
    }
    return errno && errno != ENOENT && errno != ESRCH;
}

bool sharing_check(pid_t pid, struct error *err)
{
    cleanup_vec pid_vec others = {0};
    if (!census_list(&others))
        return fail_errno(err, "cannot list /proc");
    VEC_EACH (other, &others) {
        if (*other != pid && any_thread_shares_directory(pid, *other))
            return fail(err, "it shares its working directory with another process");
    }
    return true;
}
