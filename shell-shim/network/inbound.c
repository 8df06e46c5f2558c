#include "shell-shim/network/inbound.h"

#include <sys/epoll.h>

#include "shell-shim/network/loopback.h"

/* An attempt waits only while the server's backlog is full. */
enum {
    MAX_WAITING = 1024
};

struct attempt {
    int64_t ticket;
    int port;
    int family;
    int socket;
};

static bool begin(struct inbound *inbound, struct attempt *attempt)
{
    union inet_address server = inet_address_of(attempt->family, INADDR_LOOPBACK, attempt->port);
    if (attempt->family == AF_INET6)
        server.v6.sin6_addr = in6addr_loopback;
    struct epoll_event event = {.events = EPOLLOUT, .data.ptr = attempt};
    attempt->socket = socket(attempt->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return attempt->socket >= 0 &&
           (connect(attempt->socket, &server.any, sizeof server) == 0 || errno == EINPROGRESS) &&
           epoll_ctl(inbound->settled, EPOLL_CTL_ADD, attempt->socket, &event) == 0;
}

static void finish(struct inbound *inbound, struct attempt *attempt)
{
    bool connected = attempt->socket >= 0;
    if (connected)
        channel_attach(inbound->broker, attempt->socket);
    queue_message(inbound->broker, MESSAGE_DIALLED, NUMBERS(attempt->ticket, connected), NULL);
    inbound->waiting--;
    free(attempt);
}

static void try_next_family(struct inbound *inbound, struct attempt *attempt)
{
    for (close_fd(&attempt->socket); attempt->family != AF_INET6; close_fd(&attempt->socket)) {
        attempt->family = attempt->family == AF_UNSPEC ? AF_INET : AF_INET6;
        if (begin(inbound, attempt))
            return;
    }
    finish(inbound, attempt);
}

void inbound_dial(struct inbound *inbound, struct reader *payload)
{
    struct attempt *attempt = allocate(sizeof *attempt);
    attempt->ticket = reader_int(payload);
    attempt->port = reader_below(payload, UINT16_MAX + 1);
    attempt->socket = -1;
    if (inbound->settled < 0)
        inbound->settled = epoll_create1(EPOLL_CLOEXEC);
    if (++inbound->waiting > MAX_WAITING)
        finish(inbound, attempt);
    else
        try_next_family(inbound, attempt);
}

/* Where nothing listens, a socket that is given the very port that it dials connects to itself. */
static bool has_reached_server(const struct attempt *attempt)
{
    union inet_address own = {0};
    int code = 0;
    return getsockopt(attempt->socket, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) ==
               0 &&
           code == 0 && getsockname(attempt->socket, &own.any, &(socklen_t){sizeof own}) == 0 &&
           ntohs(own.v4.sin_port) != attempt->port;
}

void inbound_collect(struct inbound *inbound)
{
    for (struct epoll_event event; epoll_wait(inbound->settled, &event, 1, 0) == 1;) {
        struct attempt *attempt = event.data.ptr;
        epoll_ctl(inbound->settled, EPOLL_CTL_DEL, attempt->socket, NULL);
        if (has_reached_server(attempt))
            finish(inbound, attempt);
        else
            try_next_family(inbound, attempt);
    }
}
