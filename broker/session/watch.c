#include "broker/session/watch.h"

#include <sys/socket.h>

struct event *watch_fd(struct event_base *base, int fd, event_callback_fn on_readable,
                       void *argument, struct error *err)
{
    struct event *event =
        fd < 0 ? NULL : event_new(base, fd, EV_READ | EV_PERSIST, on_readable, argument);
    if (event && event_add(event, NULL) == 0)
        return event;
    error_set_errno(err, "cannot add to the event loop");
    if (event)
        event_free(event);
    close_fd(&fd);
    return NULL;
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
    return (peer->readable && peer->writable && event_add(peer->readable, NULL) == 0) ||
           fail_errno(err, "cannot add to the event loop");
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
    if (peer->readable)
        event_free(take_pointer(&peer->readable));
    if (peer->writable)
        event_free(take_pointer(&peer->writable));
    channel_close(&peer->channel);
}
