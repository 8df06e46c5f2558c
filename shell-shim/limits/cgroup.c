#include "shell-shim/limits/cgroup.h"

#include "common/file.h"
#include "shell-shim/limits/setting.h"

static bool open_file(int folder, const char *name, int access, int *fd, struct error *err)
{
    int opened = openat(folder, name, access | O_CLOEXEC);
    if (opened < 0)
        return fail_errno(err, "cannot open %s", name);
    *fd = opened;
    return true;
}

bool cgroup_open(struct cgroup_files *files, int folder, int64_t memory, int64_t processes,
                 struct error *err)
{
    files->memory = memory;
    /* A kernel without swap lacks its file. */
    return (!memory ||
            (setting_write(folder, "memory.max", memory, err) &&
             (setting_write(folder, "memory.swap.max", 0, err) || err->code == ENOENT))) &&
           (!processes || setting_write(folder, "pids.max", processes, err)) &&
           open_file(folder, "memory.events", O_RDONLY, &files->memory_events, err) &&
           open_file(folder, "pids.events", O_RDONLY, &files->process_events, err) &&
           open_file(folder, "cgroup.procs", O_WRONLY, &files->members, err);
}

void cgroup_close(struct cgroup_files *files)
{
    int fds[] = {files->members, files->memory_events, files->process_events};
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        if (fds[i])
            close(fds[i]);
    }
    *files = (struct cgroup_files){0};
}

/* The kernel goes by the rights of whoever opened the file. */
bool cgroup_admit(const struct cgroup_files *files, pid_t pid, struct error *err)
{
    return fd_write_all(files->members, span_of(decimal_of(pid).text), err) ||
           fail_within(err, "cannot put the command in its cgroup");
}

static int64_t count_of(int events, const char *label)
{
    char text[256] = "\n";
    const char *line = pread(events, text + 1, sizeof text - 2, 0) > 0 ? strstr(text, label) : NULL;
    return line ? strtoll(line + strlen(label), NULL, 10) : 0;
}

/* The second count also has those that were killed because the whole machine ran short. */
int64_t cgroup_count_killed(const struct cgroup_files *files)
{
    return count_of(files->memory_events, "\noom ") ? count_of(files->memory_events, "\noom_kill ")
                                                    : 0;
}

int64_t cgroup_count_refused(const struct cgroup_files *files)
{
    return count_of(files->process_events, "\nmax ");
}
