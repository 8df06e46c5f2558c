#include "shell-shim/notify.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/clock.h"
#include "common/fault.h"
#include "common/file.h"

/* Linux 6.6 can hand the caller's processor straight to the shim and back. That is best while long
 * commands keep the processors busy. In a quick run of short ones, the shim does better on another
 * processor, where its work overlaps the kernel's. */
void pacer_note(struct pacer *pacer, int listener)
{
    enum {
        QUICK_GAP = 3000,
        LONGEST_GAP = 100000,
        EXECS_AVERAGED = 16,
    };
    int64_t now = clock_microseconds(CLOCK_MONOTONIC);
    pacer->mean_gap +=
        (MIN(now - pacer->last_exec, LONGEST_GAP) - pacer->mean_gap) / EXECS_AVERAGED;
    pacer->last_exec = now;
    if (pacer->hands_over != (pacer->mean_gap > QUICK_GAP)) {
        pacer->hands_over = !pacer->hands_over;
        ioctl(listener, SECCOMP_IOW(4, __u64),
              (unsigned long)pacer->hands_over); /* NOTIF_SET_FLAGS */
    }
}

bool notify_receive(int listener, struct call *call)
{
    struct seccomp_notif notice = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) < 0)
        return false;
    *call = (struct call){listener, notice.id, notice.pid, notice.data.nr};
    memcpy(call->args, notice.data.args, sizeof call->args);
    return true;
}

/* Returns false if the caller has gone. After a fault it would wait for ever, so the session ends.
 */
static bool control_call(const struct call *call, unsigned long request, const void *argument)
{
    if (TEMP_FAILURE_RETRY(ioctl(call->listener, request, argument)) == 0)
        return true;
    if (is_fault(errno))
        _exit(EXIT_WEIR_FAILED);
    return false;
}

bool call_is_waiting(const struct call *call)
{
    return control_call(call, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id);
}

static void respond(const struct call *call, struct seccomp_notif_resp response)
{
    response.id = call->id;
    control_call(call, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void call_continue(const struct call *call)
{
    respond(call, (struct seccomp_notif_resp){.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

void call_answer(const struct call *call, int code)
{
    respond(call, (struct seccomp_notif_resp){.error = -code});
}

static int add_fd(const struct call *call, unsigned flags, int fd, bool close_on_exec)
{
    struct seccomp_notif_addfd gift = {
        .id = call->id, .flags = flags, .srcfd = fd, .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
}

int call_give_fd(const struct call *call, int fd, bool close_on_exec)
{
    return add_fd(call, 0, fd, close_on_exec);
}

bool call_answer_with_fd(const struct call *call, int fd, bool close_on_exec)
{
    return add_fd(call, SECCOMP_ADDFD_FLAG_SEND, fd, close_on_exec) >= 0;
}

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

static bool read_status(pid_t pid, struct buffer *status)
{
    struct error ignored;
    return file_read(AT_FDCWD, proc_path(pid, "status").text, 1 << 20, status, &ignored);
}

/* The kernel escapes newlines in the process's name, so that cannot imitate a line. */
const char *proc_value(struct buffer *text, const char *key)
{
    char start[32];
    snprintf(start, sizeof start, "\n%s:", key);
    const char *line = strstr(buffer_string(text), start);
    return line ? line + strlen(start) : NULL;
}

long proc_status(pid_t pid, const char *key)
{
    cleanup_buffer struct buffer status = {0};
    const char *value = read_status(pid, &status) ? proc_value(&status, key) : NULL;
    return value ? strtol(value, NULL, 10) : -1;
}

static uint64_t signal_set(struct buffer *status, const char *key)
{
    return strtoull(proc_value(status, key) ?: "0", NULL, 16);
}

bool has_fatal_signal_pending(pid_t pid)
{
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
                                   SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};
    cleanup_buffer struct buffer status = {0};
    if (!read_status(pid, &status))
        return false;
    uint64_t pending = signal_set(&status, "SigPnd") | signal_set(&status, "ShdPnd");
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        pending &= ~(UINT64_C(1) << (harmless[i] - 1));
    return pending & ~signal_set(&status, "SigBlk") & ~signal_set(&status, "SigIgn");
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
