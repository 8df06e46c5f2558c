#include "shell-shim/sandbox/modes.h"

#include <sys/syscall.h>

#include "common/file.h"
#include "shell-shim/process/attempt.h"
#include "shell-shim/process/inspect.h"

static mode_t wanted_mode(const struct call *call)
{
    return call->args[1 + (call->number == SYS_fchmodat)];
}

/* Returns -1 with errno. */
static int open_target(const struct call *call)
{
    bool has_folder = call->number == SYS_fchmodat;
    if (call->number == SYS_fchmod)
        return proc_take_fd(call->thread, call->args[0]);
    cleanup_arena struct arena arena = {0};
    return attempt_open(call->thread, has_folder ? (int)call->args[0] : AT_FDCWD,
                        attempt_string(call->thread, call->args[has_folder], &arena));
}

/* No path is followed, since the caller's root is not this process's. */
static int take_served_file(const struct call *call)
{
    if (call->number == SYS_fchmod)
        return proc_take_fd(call->thread, call->args[0]);
    cleanup_arena struct arena arena = {0};
    const char *name =
        call->number == SYS_fchmodat ? attempt_string(call->thread, call->args[1], &arena) : "";
    char *end;
    long fd = strtol(name, &end, 10);
    errno = ENOSYS;
    return end == name || *end || fd != (int)fd ? -1 : proc_take_fd(call->thread, fd);
}

/* Takes `opened`, which may be the -1 of a failure. */
static int change_mode(const struct call *call, int opened)
{
    cleanup_fd int target = opened;
    struct stat status;
    if (target < 0 || fstat(target, &status) < 0)
        return errno;
    if (!S_ISDIR(status.st_mode) || !call_is_waiting(call))
        return EPERM;
    return chmod(own_fd_path(target).text, wanted_mode(call)) < 0 ? errno : 0;
}

void modes_set_group_id(const struct call *call)
{
    call_answer(call, change_mode(call, open_target(call)));
}

void modes_serve_file_server(const struct call *call)
{
    call_answer(call, change_mode(call, take_served_file(call)));
}
