#include "broker/network/publish.h"

#include <netinet/in.h>

enum {
    MOST_VISITORS = 1024,
    ACCEPTS_AT_ONCE = 64,
};

struct listener {
    struct publisher *publisher;
    int fd; /* until `event` has it */
    int inside;
    struct event *event;
};

struct visitor {
    int64_t ticket;
    int fd;
};

static int listen_on(const struct sockaddr *address, socklen_t size)
{
    cleanup_fd int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool listening = fd >= 0 &&
                     setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                     bind(fd, address, size) == 0 && listen(fd, SOMAXCONN) == 0;
    return listening ? take_fd(&fd) : -1;
}

static bool keep_listener(struct publisher *publisher, int fd, const char *host,
                          struct published_port port, struct error *err)
{
    if (fd >= 0) {
        vec_push(&publisher->listeners, (struct listener){publisher, fd, port.inside});
        return true;
    }
    error_set_errno(err, "cannot publish port %d on %s", port.outside, host);
    if (err->code == EADDRINUSE || err->code == EACCES)
        error_append(err, "; choose another in network.publish, as in \"PORT:%d\"", port.inside);
    return false;
}

bool publisher_listen(struct publisher *publisher, struct port_list ports, struct error *err)
{
    VEC_EACH (port, &ports) {
        const struct sockaddr_in v4 = {AF_INET, htons(port->outside), {htonl(INADDR_LOOPBACK)}};
        const struct sockaddr_in6 v6 = {AF_INET6, htons(port->outside),
                                        .sin6_addr = IN6ADDR_LOOPBACK_INIT};
        if (!keep_listener(publisher, listen_on((const void *)&v4, sizeof v4), "127.0.0.1", *port,
                           err))
            return false;
        int fd = listen_on((const void *)&v6, sizeof v6);
        bool has_ipv6 = fd >= 0 || (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL);
        if (has_ipv6 && !keep_listener(publisher, fd, "::1", *port, err))
            return false;
    }
    return true;
}

static void resume(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct listener *listener = argument;
    event_add(listener->event, NULL);
}

/* Those who come meanwhile wait in the kernel's queue. */
static void pause_listening(struct listener *listener)
{
    const struct timeval moment = {.tv_usec = 50000};
    if (event_base_once(event_get_base(listener->event), -1, EV_TIMEOUT, resume, listener,
                        &moment) == 0)
        event_del(listener->event);
}

static void on_visitor(int fd, short what, void *argument)
{
    (void)what;
    struct listener *listener = argument;
    struct publisher *publisher = listener->publisher;
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        bool full = publisher->visitors.count == MOST_VISITORS;
        int accepted = full ? -1 : accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (accepted < 0) {
            if (full || errno != EAGAIN)
                pause_listening(listener);
            break;
        }
        int64_t ticket = ++publisher->tickets;
        vec_push(&publisher->visitors, (struct visitor){ticket, accepted});
        queue_message(&publisher->shim->channel, MESSAGE_DIAL, NUMBERS(ticket, listener->inside),
                      NULL);
    }
    peer_send(publisher->shim);
}

bool publisher_watch(struct publisher *publisher, struct event_base *base, struct error *err)
{
    VEC_EACH (listener, &publisher->listeners) {
        if (!(listener->event = watch_fd(base, take_fd(&listener->fd), on_visitor, listener, err)))
            return false;
    }
    return true;
}

bool publisher_on_dialled(struct publisher *publisher, struct reader *payload)
{
    int64_t ticket = reader_int(payload);
    cleanup_fd int inner = reader_int(payload) ? channel_take_fd(&publisher->shim->channel) : -1;
    VEC_EACH (visitor, &publisher->visitors) {
        if (visitor->ticket != ticket)
            continue;
        cleanup_fd int outer = visitor->fd;
        vec_remove(&publisher->visitors, visitor);
        if (inner >= 0)
            gateway_hand_over(publisher->gateway, (int[]){take_fd(&outer), take_fd(&inner)}, 2,
                              MESSAGE_JOIN, &(struct buffer){0});
        return reader_finished(payload);
    }
    return false;
}

void publisher_free(struct publisher *publisher)
{
    VEC_EACH (listener, &publisher->listeners) {
        unwatch(&listener->event);
        close_fd(&listener->fd);
    }
    VEC_EACH (visitor, &publisher->visitors)
        close_fd(&visitor->fd);
    free(publisher->listeners.items);
    free(publisher->visitors.items);
}
