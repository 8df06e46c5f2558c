#include "shell-shim/sandbox/keeper.h"

#include "common/clock.h"
#include "common/process.h"

/* With thousands of guards and a busy folder, checking at every change would fill a processor. */
enum {
    QUICK_CHECK_MICROSECONDS = 2000,
    REST_PER_WORK = 3,
};

static bool check(struct keeper *keeper)
{
    keeper->failed = keeper->failed || !guards_apply(keeper->guards, &keeper->err);
    return !keeper->failed;
}

static void *keep(void *argument)
{
    struct keeper *keeper = argument;
    sigset_t changed;
    sigemptyset(&changed);
    sigaddset(&changed, SIGIO);
    for (bool guarded = true; guarded;) {
        sigwaitinfo(&changed, NULL);
        int64_t start = clock_microseconds(CLOCK_THREAD_CPUTIME_ID);
        pthread_mutex_lock(&keeper->lock);
        guarded = check(keeper);
        pthread_mutex_unlock(&keeper->lock);
        int64_t work = clock_microseconds(CLOCK_THREAD_CPUTIME_ID) - start;
        if (guarded && work > QUICK_CHECK_MICROSECONDS)
            usleep(REST_PER_WORK * work);
    }
    kill(-1, SIGKILL);
    kill(getpid(), SIGCHLD); /* there may have been no child */
    return NULL;
}

bool keeper_start(struct keeper *keeper, struct guards *guards, struct error *err)
{
    *keeper = (struct keeper){.guards = guards, .lock = PTHREAD_MUTEX_INITIALIZER};
    errno = start_detached_thread(keep, keeper);
    return !errno || fail_errno(err, "cannot watch the protected files");
}

bool keeper_finish(struct keeper *keeper, struct error *err)
{
    pthread_mutex_lock(&keeper->lock); /* for good: the shim is about to exit */
    if (check(keeper))
        return true;
    *err = keeper->err;
    return false;
}
