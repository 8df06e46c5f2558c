#include "broker/approval/vigil.h"

#include "broker/approval/signposts.h"

enum {
    LOOK_EVERY_MICROSECONDS = 50000
};

static void on_caught_up(struct waiter *waiter)
{
    struct vigil *vigil = CONTAINER_OF(waiter, struct vigil, waiter);
    if (vigil->network)
        network_catch_up(vigil->network);
    decider_review(vigil->decider);
    if (vigil->network)
        network_send(vigil->network);
}

static void on_tick(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct vigil *vigil = argument;
    if (vigil->decider->holds.waiting.count == 0)
        event_del(vigil->timer);
    else if (!vigil->waiter.queue && holds_have_news(vigil->decider))
        wait_for_shim(vigil->waits, &vigil->waiter, on_caught_up);
}

static void on_hold(void *context)
{
    struct vigil *vigil = context;
    if (!vigil->timer) {
        signpost_put_up(vigil->state_root, vigil->decider->history.database.path);
        vigil->timer = event_new(vigil->waits->base, -1, EV_PERSIST, on_tick, vigil);
    }
    if (!evtimer_pending(vigil->timer, NULL))
        evtimer_add(vigil->timer, &(struct timeval){.tv_usec = LOOK_EVERY_MICROSECONDS});
}

void vigil_start(struct vigil *vigil, int64_t timeout)
{
    vigil->decider->holds.timeout = timeout;
    vigil->decider->holds.on_hold = on_hold;
    vigil->decider->holds.context = vigil;
}

void vigil_free(struct vigil *vigil)
{
    waiter_cancel(&vigil->waiter);
    drop_event(&vigil->timer);
}
