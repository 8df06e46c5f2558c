#include "shell-shim/process/notify.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/fault.h"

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
