#include "broker/limits/deadline.h"

#include <sys/timerfd.h>

#include "broker/session/loop.h"

static void on_deadline(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct loop *loop = argument;
    unwatch(&loop->deadline);
    if (!loop->overdue)
        hits_end_session(loop, CEILING_TIME, "the session has lasted that long");
}

bool deadline_start(struct loop *loop, struct error *err)
{
    struct itimerspec due = {.it_value = {loop->hits.ceilings.most[CEILING_TIME]}};
    if (!due.it_value.tv_sec)
        return true;
    int timer = timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer >= 0 && timerfd_settime(timer, 0, &due, NULL) < 0)
        close_fd(&timer);
    loop->deadline = watch_fd(loop->base, timer, on_deadline, loop, err);
    return loop->deadline || fail_within(err, "cannot enforce limits.time");
}
