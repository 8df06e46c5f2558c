#include "shell-shim/limits/census.h"

#include <sys/param.h>

#include "common/file.h"
#include "shell-shim/process/inspect.h"

bool census_list(pid_vec *pids)
{
    cleanup_dir DIR *listing = opendir("/proc");
    for (pid_t pid; (pid = proc_next_id(listing));) {
        if (pid != 1)
            vec_push(pids, pid);
    }
    return listing && !errno;
}

int64_t census_count_threads(int64_t enough)
{
    enum {
        LINKS_WITHOUT_THREADS = 2
    };
    cleanup_dir DIR *listing = opendir("/proc");
    int64_t count = 0;
    struct stat threads;
    for (pid_t pid; count <= enough && (pid = proc_next_id(listing));) {
        if (stat(proc_path(pid, "task").text, &threads) == 0)
            count += MAX((int64_t)threads.st_nlink - LINKS_WITHOUT_THREADS, 0);
    }
    return count;
}

pid_t census_newest(void)
{
    char line[128] = "";
    cleanup_fd int fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    const char *last = read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}
