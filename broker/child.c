#include "broker/child.h"

#include <signal.h>
#include <sys/socket.h>

bool child_open_channel(int *ours, int *theirs, const char *whom, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot create the channel to %s", whom);
    *ours = ends[0];
    *theirs = ends[1];
    return true;
}

/* One that is pending must not meet its parent's handler, nor one to be blocked its default. */
void child_reset_signals(int blocked)
{
    sigset_t mask;
    sigemptyset(&mask);
    if (blocked)
        sigaddset(&mask, blocked);
    sigprocmask(SIG_BLOCK, &mask, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}
