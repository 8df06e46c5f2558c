#include "broker/history/syncer.h"

#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/memory.h"

enum {
    GATHER_MICROSECONDS = 50000, /* leaves the disk the other half of the 100 ms */
};

void syncer_init(struct syncer *syncer, int fd)
{
    *syncer = (struct syncer){.fd = fd,
                              .bell = -1,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
}

static bool is_dirty(const struct syncer *syncer)
{
    return syncer->commits > syncer->taken;
}

/* Called and returns with the lock held. */
static void sync_now(struct syncer *syncer)
{
    int64_t covered = syncer->taken = syncer->commits;
    pthread_mutex_unlock(&syncer->lock);
    int code = fdatasync(syncer->fd) < 0 ? errno : 0;
    pthread_mutex_lock(&syncer->lock);
    if (code)
        syncer->failure = code;
    if (syncer->awaited > syncer->synced)
        eventfd_write(syncer->bell, 1);
    syncer->synced = MAX(syncer->synced, covered);
}

/* Called and returns with the lock held. */
static void finish(struct syncer *syncer)
{
    struct stat status;
    if (syncer->last_act) {
        syncer->last_act(syncer->context);
        if (fstat(syncer->fd, &status) == 0 && status.st_size == 0)
            return;
    }
    if (is_dirty(syncer))
        sync_now(syncer);
}

static void *keep_synced(void *argument)
{
    struct syncer *syncer = argument;
    pthread_mutex_lock(&syncer->lock);
    while (!syncer->stopping) {
        if (!is_dirty(syncer)) {
            pthread_cond_wait(&syncer->changed, &syncer->lock);
            continue;
        }
        int64_t due = clock_microseconds(CLOCK_MONOTONIC) + GATHER_MICROSECONDS;
        struct timespec until = {due / MICROSECONDS_PER_SECOND,
                                 due % MICROSECONDS_PER_SECOND * 1000};
        if (syncer->awaited <= syncer->taken)
            pthread_cond_clockwait(&syncer->changed, &syncer->lock, CLOCK_MONOTONIC, &until);
        if (is_dirty(syncer) && !syncer->stopping)
            sync_now(syncer);
    }
    finish(syncer);
    pthread_mutex_unlock(&syncer->lock);
    return NULL;
}

void syncer_touch(struct syncer *syncer)
{
    pthread_mutex_lock(&syncer->lock);
    if (!is_dirty(syncer))
        pthread_cond_signal(&syncer->changed);
    syncer->commits++;
    if (!syncer->started)
        syncer->started = pthread_create(&syncer->thread, NULL, keep_synced, syncer) == 0;
    if (!syncer->started)
        sync_now(syncer);
    pthread_mutex_unlock(&syncer->lock);
}

void syncer_hurry(struct syncer *syncer, int bell)
{
    pthread_mutex_lock(&syncer->lock);
    syncer->bell = bell;
    syncer->awaited = syncer->commits;
    if (syncer->synced == syncer->awaited)
        eventfd_write(bell, 1);
    pthread_mutex_unlock(&syncer->lock);
    pthread_cond_signal(&syncer->changed);
}

bool syncer_sync_here(struct syncer *syncer)
{
    pthread_mutex_lock(&syncer->lock);
    bool is_free = syncer->synced == syncer->taken;
    if (is_free && is_dirty(syncer))
        sync_now(syncer);
    pthread_mutex_unlock(&syncer->lock);
    return is_free;
}

int64_t syncer_progress(struct syncer *syncer)
{
    pthread_mutex_lock(&syncer->lock);
    int64_t synced = syncer->synced;
    pthread_mutex_unlock(&syncer->lock);
    return synced;
}

bool syncer_check(struct syncer *syncer, struct error *err)
{
    pthread_mutex_lock(&syncer->lock);
    int failure = syncer->failure;
    pthread_mutex_unlock(&syncer->lock);
    errno = failure;
    return !failure || fail_errno(err, "cannot sync the history to the disk");
}

void syncer_begin_to_stop(struct syncer *syncer, void (*last_act)(void *context), void *context)
{
    pthread_mutex_lock(&syncer->lock);
    syncer->stopping = true;
    syncer->last_act = last_act;
    syncer->context = context;
    pthread_mutex_unlock(&syncer->lock);
    pthread_cond_signal(&syncer->changed);
}

bool syncer_stop(struct syncer *syncer, struct error *err)
{
    if (!syncer->stopping)
        syncer_begin_to_stop(syncer, NULL, NULL);
    if (syncer->started)
        pthread_join(syncer->thread, NULL);
    syncer->started = false;
    return syncer_check(syncer, err);
}
