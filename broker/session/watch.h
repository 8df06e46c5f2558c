/* Descriptors and channels on the session's event loop. */
#pragma once

#include <event2/event.h>

#include "common/messages/channel.h"

/* event_new cannot fail, nor can adding a timer: see common/libraries.h. This adds any other. */
bool watch_event(struct event *event, struct error *err) MUST_CHECK;
/* Takes `fd`, and calls back for as long as it is readable. If `fd` is -1, errno says why. */
struct event *watch_fd(struct event_base *base, int fd, event_callback_fn on_readable,
                       void *argument, struct error *err);
/* The same for a child's exit. It is left to be reaped. */
struct event *watch_process(struct event_base *base, pid_t pid, event_callback_fn on_exited,
                            void *argument, struct error *err);
/* Closes its descriptor, if it has one. `*event` may be NULL, and is afterwards. */
void unwatch(struct event **event);
/* The same, but leaves its descriptor open. */
void drop_event(struct event **event);

/* The channel to the shim or the gateway. The broker waits for neither. */
struct peer {
    struct channel channel;
    struct event *readable;
    struct event *writable;
};

bool peer_watch(struct peer *peer, struct event_base *base, event_callback_fn on_readable,
                void *argument, struct error *err) MUST_CHECK;
/* Sends what is queued, now or as room appears. A failure shows as the end of the stream, after
 * the peer's last words. */
void peer_send(struct peer *peer);
void peer_close(struct peer *peer);
