/* What a decision waits for without holding up the loop: beforehand, for the shim to report all
 * that has ended, and afterwards, for the disk. All who wait share one report, or one sync. */
#pragma once

#include <sys/queue.h>

#include "broker/history/syncer.h"
#include "broker/session/watch.h"

TAILQ_HEAD(waiters, waiter);

/* A part of whatever waits. All zeroes is not waiting. */
struct waiter {
    void (*resume)(struct waiter *waiter);
    int64_t until;
    struct waiters *queue;
    TAILQ_ENTRY(waiter) place;
};

struct waits {
    struct event_base *base;
    struct peer *shim; /* or NULL if there is no sandbox */
    struct syncer *syncer;

    struct waiters for_shim;
    int64_t catch_ups_sent;
    int64_t catch_ups_answered;
    bool catch_up_wanted;

    struct waiters for_disk;
    bool sync_wanted;
    struct event *synced;
    struct event *send;
};

/* Once the first three members are set. */
void waits_init(struct waits *waits);
/* Before the first wait for the disk. A session that never waits then pays for nothing. */
bool waits_prepare(struct waits *waits, struct error *err) MUST_CHECK;

/* Each calls `resume` from the loop, in the order of asking. This one does so once the shim has
 * seen all that is queued for it, and has reported every command that had ended by then. */
void wait_for_shim(struct waits *waits, struct waiter *waiter, void (*resume)(struct waiter *));
/* Once a sync has been tried for the commits so far. syncer_check tells whether it worked. */
void wait_for_disk(struct waits *waits, struct waiter *waiter, void (*resume)(struct waiter *));
/* Does nothing unless it waits. */
void waiter_cancel(struct waiter *waiter);

/* Asks for what is waited for. The loop does that by itself after the events at hand. */
void waits_send(struct waits *waits);
/* For MESSAGE_CAUGHT_UP. False if none is due. */
bool waits_on_caught_up(struct waits *waits);
/* After the history is closed. */
void waits_free(struct waits *waits);
