#include "broker/session/waits.h"

#include <sys/eventfd.h>

#include "common/messages/protocol.h"

void waits_init(struct waits *waits)
{
    TAILQ_INIT(&waits->for_shim);
    TAILQ_INIT(&waits->for_disk);
}

void waiter_cancel(struct waiter *waiter)
{
    if (waiter->queue)
        TAILQ_REMOVE(waiter->queue, waiter, place);
    waiter->queue = NULL;
}

static void resume_up_to(struct waiters *queue, int64_t reached)
{
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(queue)) && waiter->until <= reached;) {
        waiter_cancel(waiter);
        waiter->resume(waiter);
    }
}

static void on_synced(int fd, short what, void *argument)
{
    (void)what;
    struct waits *waits = argument;
    eventfd_read(fd, &(eventfd_t){0});
    resume_up_to(&waits->for_disk, syncer_progress(waits->syncer));
}

static void on_send(int fd, short what, void *waits)
{
    (void)fd, (void)what;
    waits_send(waits);
}

static void prepare_to_send(struct waits *waits)
{
    if (!waits->send)
        waits->send = event_new(waits->base, -1, 0, on_send, waits);
}

bool waits_prepare(struct waits *waits, struct error *err)
{
    prepare_to_send(waits);
    if (!waits->synced)
        waits->synced =
            watch_fd(waits->base, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), on_synced, waits, err);
    return waits->synced;
}

void wait_for_shim(struct waits *waits, struct waiter *waiter, void (*resume)(struct waiter *))
{
    *waiter = (struct waiter){resume, waits->catch_ups_sent + 1, &waits->for_shim};
    TAILQ_INSERT_TAIL(waiter->queue, waiter, place);
    waits->catch_up_wanted = true;
    prepare_to_send(waits);
    event_active(waits->send, 0, 0);
}

void wait_for_disk(struct waits *waits, struct waiter *waiter, void (*resume)(struct waiter *))
{
    *waiter = (struct waiter){resume, waits->syncer->commits, &waits->for_disk};
    TAILQ_INSERT_TAIL(waiter->queue, waiter, place);
    waits->sync_wanted = true;
    event_active(waits->send, 0, 0);
}

void waits_send(struct waits *waits)
{
    while (waits->catch_up_wanted && !waits->shim) {
        waits->catch_up_wanted = false;
        resume_up_to(&waits->for_shim, waits->catch_ups_answered = ++waits->catch_ups_sent);
    }
    /* With no sandbox to hold up, two changes of thread would only add to the wait. */
    while (waits->sync_wanted && !waits->shim && syncer_sync_here(waits->syncer)) {
        waits->sync_wanted = false;
        resume_up_to(&waits->for_disk, syncer_progress(waits->syncer));
    }
    if (waits->sync_wanted)
        syncer_hurry(waits->syncer, event_get_fd(waits->synced));
    if (waits->catch_up_wanted) {
        queue_message(&waits->shim->channel, MESSAGE_CATCH_UP, NO_NUMBERS, NULL);
        waits->catch_ups_sent++;
        peer_send(waits->shim);
    }
    waits->sync_wanted = waits->catch_up_wanted = false;
}

bool waits_on_caught_up(struct waits *waits)
{
    if (waits->catch_ups_answered == waits->catch_ups_sent)
        return false;
    resume_up_to(&waits->for_shim, ++waits->catch_ups_answered);
    return true;
}

void waits_free(struct waits *waits)
{
    unwatch(&waits->synced);
    drop_event(&waits->send);
}
