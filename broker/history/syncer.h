/* Gets each commit to the disk within 100 ms, on a thread, so that no decision waits for it.
 * Whoever must know that a commit is there can ask for that at once, and be told. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/error.h"

struct syncer {
    bool started;
    int fd;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t commits; /* so far. Only the committing thread changes it */
    int64_t taken;   /* of those, how many the latest sync that has begun covers */
    int64_t synced;
    int64_t awaited;
    int bell; /* an eventfd, or -1 */
    bool stopping;
    void (*last_act)(void *context); /* or NULL */
    void *context;
    int failure; /* the errno of a failed sync. The kernel reports it once, so it is kept. */
};

void syncer_init(struct syncer *syncer, int fd);
/* After each commit. */
void syncer_touch(struct syncer *syncer);
/* Syncs the commits so far without delay, and then writes to the eventfd `bell`, which must stay
 * open until syncer_stop. */
void syncer_hurry(struct syncer *syncer, int bell);
/* How many commits a sync has been tried for. They are on the disk if syncer_check passes. */
int64_t syncer_progress(struct syncer *syncer);
/* Syncs every commit so far, on the calling thread. Not while another sync runs, since only one
 * of the two would be told of a failure. */
bool syncer_sync_here(struct syncer *syncer) MUST_CHECK;
bool syncer_check(struct syncer *syncer, struct error *err) MUST_CHECK;
/* After the last commit. The thread, if there is one, calls `last_act` and syncs what is left,
 * while the caller goes on. If that empties the file, it must have put the contents safely
 * elsewhere. */
void syncer_begin_to_stop(struct syncer *syncer, void (*last_act)(void *context), void *context);
/* Syncs what is left. */
bool syncer_stop(struct syncer *syncer, struct error *err) MUST_CHECK;
