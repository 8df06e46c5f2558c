/* Gets each commit to the disk within 100 ms, on a thread, so that no decision waits for it. */
#pragma once

#include <pthread.h>

#include "common/error.h"

/* All zeroes is one that has not started. */
struct syncer {
    bool started;
    int fd;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool dirty;
    bool stopping;
    int failure; /* the errno of a failed sync. The kernel reports it once, so it is kept. */
};

void syncer_init(struct syncer *syncer, int fd);
/* After each commit. */
void syncer_touch(struct syncer *syncer);
bool syncer_check(struct syncer *syncer, struct error *err) MUST_CHECK;
/* Syncs what is left. */
bool syncer_stop(struct syncer *syncer, struct error *err) MUST_CHECK;
