#include "broker/history/syncer.h"

#include "common/clock.h"
#include "common/memory.h"

enum {
    GATHER_MICROSECONDS = 50000
}; /* leaves the disk the other half of the 100 ms */

void syncer_init(struct syncer *syncer, int fd)
{
    *syncer = (struct syncer){
        .fd = fd, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

/* Called and returns with the lock held. */
static void sync_now(struct syncer *syncer)
{
    syncer->dirty = false;
    pthread_mutex_unlock(&syncer->lock);
    int code = fdatasync(syncer->fd) < 0 ? errno : 0;
    pthread_mutex_lock(&syncer->lock);
    if (code)
        syncer->failure = code;
}

static void *keep_synced(void *argument)
{
    struct syncer *syncer = argument;
    pthread_mutex_lock(&syncer->lock);
    while (!syncer->stopping) {
        if (!syncer->dirty) {
            pthread_cond_wait(&syncer->changed, &syncer->lock);
            continue;
        }
        int64_t due = clock_microseconds(CLOCK_MONOTONIC) + GATHER_MICROSECONDS;
        struct timespec until = {due / MICROSECONDS_PER_SECOND,
                                 due % MICROSECONDS_PER_SECOND * 1000};
        if (pthread_cond_clockwait(&syncer->changed, &syncer->lock, CLOCK_MONOTONIC, &until) != 0 ||
            !syncer->stopping)
            sync_now(syncer);
    }
    pthread_mutex_unlock(&syncer->lock);
    return NULL;
}

void syncer_touch(struct syncer *syncer)
{
    pthread_mutex_lock(&syncer->lock);
    if (!syncer->dirty)
        pthread_cond_signal(&syncer->changed);
    syncer->dirty = true;
    if (!syncer->started)
        syncer->started = pthread_create(&syncer->thread, NULL, keep_synced, syncer) == 0;
    if (!syncer->started)
        sync_now(syncer);
    pthread_mutex_unlock(&syncer->lock);
}

bool syncer_check(struct syncer *syncer, struct error *err)
{
    pthread_mutex_lock(&syncer->lock);
    int failure = syncer->failure;
    pthread_mutex_unlock(&syncer->lock);
    errno = failure;
    return !failure || fail_errno(err, "cannot sync the history to the disk");
}

bool syncer_stop(struct syncer *syncer, struct error *err)
{
    pthread_mutex_lock(&syncer->lock);
    syncer->stopping = true;
    pthread_cond_signal(&syncer->changed);
    if (syncer->dirty)
        sync_now(syncer);
    pthread_mutex_unlock(&syncer->lock);
    if (syncer->started)
        pthread_join(syncer->thread, NULL);
    syncer->started = false;
    return syncer_check(syncer, err);
}
