#include "shell-shim/modes.h"

#include <stdio.h>
#include <sys/syscall.h>

#include "common/file.h"
#include "shell-shim/attempt.h"

/* Returns -1 with errno. */
static int open_target(const struct call *call, mode_t *mode)
{
    bool has_folder = call->number == SYS_fchmodat;
    *mode = call->args[1 + has_folder];
    if (call->number == SYS_fchmod)
        return proc_take_fd(call->thread, call->args[0]);
    cleanup_arena struct arena arena = {0};
    return attempt_open(call->thread, has_folder ? (int)call->args[0] : AT_FDCWD,
                        attempt_string(call->thread, call->args[has_folder], &arena));
}

static int change_mode(const struct call *call)
{
    mode_t mode;
    cleanup_fd int target = open_target(call, &mode);
    struct stat status;
    if (target < 0 || fstat(target, &status) < 0)
        return errno;
    if (!S_ISDIR(status.st_mode) || !call_is_waiting(call))
        return EPERM;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", target);
    return chmod(path, mode) < 0 ? errno : 0;
}

void modes_set_group_id(const struct call *call)
{
    call_answer(call, change_mode(call));
}
