#include "shell-shim/sharing.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "shell-shim/notify.h"

static bool any_thread_shares_directory(pid_t pid, pid_t process)
{
    cleanup_dir DIR *threads = opendir(proc_path(process, "task").text);
    if (!threads)
        return errno != ENOENT && errno != ESRCH;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = strtol(entry->d_name, NULL, 10);
        long order = thread > 0 ? syscall(SYS_kcmp, pid, thread, KCMP_FS, 0, 0) : 1;
        if (order == 0 || (order < 0 && errno == ENOSYS))
            return true;
    }
    return false;
}

bool sharing_check(pid_t pid, struct error *err)
{
    cleanup_dir DIR *processes = opendir("/proc");
    if (!processes)
        return fail_errno(err, "cannot list /proc");
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t other = strtol(entry->d_name, NULL, 10);
        if (other > 1 && other != pid && any_thread_shares_directory(pid, other))
            return fail(err, "it shares its working directory with another process");
    }
    return true;
}
