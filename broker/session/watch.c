#include "broker/session/watch.h"

#include <sys/socket.h>
#include <sys/syscall.h>

bool watch_event(struct event *event, struct error *err)
{
    return (event && event_add(event, NULL) == 0) ||
           fail_errno(err, "cannot add to the event loop");
}

struct event *watch_fd(struct event_base *base, int fd, event_callback_fn on_readable,
                       void *argument, struct error *err)
{
    struct event *event =
        fd < 0 ? NULL : event_new(base, fd, EV_READ | EV_PERSIST, on_readable, argument);
    if (!watch_event(event, err))
        unwatch(&event);
    return event;
}

struct event *watch_process(struct event_base *base, pid_t pid, event_callback_fn on_exited,
                            void *argument, struct error *err)
{
    return watch_fd(base, (int)syscall(SYS_pidfd_open, pid, 0), on_exited, argument, err);
}

void unwatch(struct event **event)
{
    if (!*event)
        return;
    int fd = event_get_fd(*event);
    event_free(take_pointer(event));
    close_fd(&fd);
}

void drop_event(struct event **event)
{
    if (*event)
        event_free(take_pointer(event));
}

static void on_writable(int fd, short what, void *peer)
{
    (void)fd, (void)what;
    peer_send(peer);
}

bool peer_watch(struct peer *peer, struct event_base *base, event_callback_fn on_readable,
                void *argument, struct error *err)
{
    int fd = peer->channel.fd;
    peer->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, argument);
    peer->writable = event_new(base, fd, EV_WRITE, on_writable, peer);
    return watch_event(peer->readable, err);
}

void peer_send(struct peer *peer)
{
    if (peer->channel.outgoing.size == 0)
        return;
    struct error ignored;
    if (!channel_flush(&peer->channel, CHANNEL_NO_WAIT, &ignored))
        shutdown(peer->channel.fd, SHUT_RD);
    else if (peer->channel.outgoing.size)
        event_add(peer->writable, NULL);
}

void peer_close(struct peer *peer)
{
    drop_event(&peer->readable);
    drop_event(&peer->writable);
    channel_close(&peer->channel);
}
