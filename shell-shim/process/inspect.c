#include "shell-shim/process/inspect.h"

#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/file.h"
#include "shell-shim/process/procfs.h"

static bool moved_all(ssize_t moved, size_t size)
{
    if (moved >= 0 && (size_t)moved != size)
        errno = EFAULT;
    return (size_t)moved == size;
}

bool memory_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size}, there = {(void *)address, size};
    return moved_all(process_vm_readv(pid, &here, 1, &there, 1, 0), size);
}

bool memory_write(pid_t pid, uint64_t address, const void *bytes, size_t size)
{
    struct iovec here = {(void *)bytes, size}, there = {(void *)address, size};
    return moved_all(process_vm_writev(pid, &here, 1, &there, 1, 0), size);
}

struct proc_path proc_path(pid_t pid, const char *entry)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, entry);
    return path;
}

struct proc_path own_fd_path(int fd)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

bool proc_read(pid_t pid, const char *entry, struct buffer *text)
{
    enum {
        MOST_BYTES = 1 << 26
    };
    struct error err;
    buffer_resize(text, 0);
    if (file_read(AT_FDCWD, proc_path(pid, entry).text, MOST_BYTES, text, &err))
        return true;
    errno = err.code;
    return false;
}

const char *proc_link(pid_t pid, const char *entry, struct arena *arena)
{
    return link_text(AT_FDCWD, proc_path(pid, entry).text, arena);
}

const char *proc_name(pid_t pid, struct arena *arena)
{
    cleanup_buffer struct buffer line = {0};
    return proc_read(pid, "comm", &line) && line.size
               ? arena_span(arena, (struct span){line.data, line.size - 1})
               : "";
}

pid_t proc_next_id(DIR *listing)
{
    for (const char *name; listing && (name = next_name(listing));) {
        int64_t id;
        if (span_to_number(span_of(name), 10, &id))
            return (pid_t)id;
    }
    return 0;
}

long proc_status(pid_t pid, const char *key)
{
    cleanup_buffer struct buffer status = {0};
    const char *value = proc_read(pid, "status", &status) ? proc_value(&status, key) : NULL;
    return value ? strtol(value, NULL, 10) : -1;
}

bool has_fatal_signal_pending(pid_t pid)
{
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
                                   SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};
    cleanup_buffer struct buffer status = {0};
    if (!proc_read(pid, "status", &status))
        return false;
    uint64_t pending = proc_signals(&status, "SigPnd") | proc_signals(&status, "ShdPnd");
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        pending &= ~(UINT64_C(1) << (harmless[i] - 1));
    return pending & ~proc_signals(&status, "SigBlk") & ~proc_signals(&status, "SigIgn");
}

bool thread_has_memory(pid_t thread)
{
    char unused;
    return readlink(proc_path(thread, "exe").text, &unused, 1) >= 0 || errno != ENOENT;
}

int proc_take_fd(pid_t thread, int fd)
{
    /* Before Linux 6.9, only a process's first thread has a pidfd. */
    enum {
        ANY_THREAD = O_EXCL
    };
    cleanup_fd int pidfd = syscall(SYS_pidfd_open, thread, ANY_THREAD);
    if (pidfd < 0)
        pidfd = syscall(SYS_pidfd_open, thread, 0);
    if (pidfd < 0)
        pidfd = syscall(SYS_pidfd_open, proc_status(thread, "Tgid"), 0);
    return pidfd < 0 ? -1 : syscall(SYS_pidfd_getfd, pidfd, fd, 0);
}
