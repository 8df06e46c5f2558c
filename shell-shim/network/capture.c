#include "shell-shim/network/capture.h"

#include <fcntl.h>
#include <netinet/tcp.h>

#include "shell-shim/process/lineage.h"

enum {
    LISTENER_PORT = 443, /* privileged, so that it is in the way of no server in the sandbox */
    MAX_PENDING = 4096,
    ACCEPTS_PER_TURN = 64,
};

struct pending_dial {
    struct address from;
    int from_port;
    int64_t action;
    struct address to;
    int port;
};

bool capture_open(struct capture *capture, const struct address_book *book, struct error *err)
{
    union inet_address own = inet_address_of(AF_INET, SANDBOX_ADDRESS, LISTENER_PORT);
    capture->book = book;
    capture->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return (capture->listener >= 0 && bind(capture->listener, &own.any, sizeof own) == 0) ||
           fail_errno(err, "cannot listen for the sandbox's connections");
}

/* NULL for an invented address that no name has. */
static const char *host_of(const struct capture *capture, struct address address,
                           struct arena *arena)
{
    uint32_t ipv4;
    if (loopback_has(address))
        return "localhost";
    if (address_as_ipv4(address, &ipv4) && is_invented_address(ipv4))
        return address_book_name(capture->book, ipv4);
    return address_text(address, arena);
}

static struct pending_dial *find_dial(const struct capture *capture, struct address from, int port)
{
    VEC_EACH (dial, &capture->dialled) {
        if (dial->from_port == port && memcmp(&dial->from, &from, sizeof from) == 0)
            return dial;
    }
    return NULL;
}

static void forget(struct capture *capture, struct pending_dial *dial)
{
    const struct pending_dial *last = capture->dialled.items + --capture->dialled.count;
    memmove(dial, dial + 1, (last - dial) * sizeof *dial);
}

/* A dial that is given up before its handshake stays until another takes its port or its room. */
static void remember(struct capture *capture, int socket, struct pending_dial dial)
{
    union inet_address own;
    socklen_t size = sizeof own;
    if (getsockname(socket, &own.any, &size) < 0 ||
        !address_of_socket(&own.any, size, &dial.from, &dial.from_port))
        return;
    struct pending_dial *stale = find_dial(capture, dial.from, dial.from_port);
    if (stale || capture->dialled.count == MAX_PENDING)
        forget(capture, stale ? stale : capture->dialled.items);
    vec_push(&capture->dialled, dial);
}

/* All connections now have one destination, so they would soon run out of ports, but for those from
 * 127.0.0.1, whose ports the kernel reuses after a second. A bound socket stays as it is. */
static void choose_source(int socket, int family)
{
    if (family == AF_INET6)
        setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    union inet_address source = inet_address_of(family, INADDR_LOOPBACK, 0);
    if (setsockopt(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int)) == 0)
        (void)!bind(socket, &source.any, sizeof source);
}

static int try_connect(int socket, const union inet_address *address)
{
    return connect(socket, &address->any, sizeof *address) < 0 ? errno : 0;
}

/* Even a blocking socket starts without blocking, so that its port is known before it can be
 * accepted. On loopback, the handshake is nearly always over by the time that call returns. */
static int start_dial(struct capture *capture, int socket, const union inet_address *listener,
                      struct pending_dial dial)
{
    int flags = fcntl(socket, F_GETFL);
    bool blocks = !(flags & O_NONBLOCK);
    if (blocks)
        fcntl(socket, F_SETFL, flags | O_NONBLOCK);
    choose_source(socket, listener->any.sa_family);
    int code = try_connect(socket, listener);
    if (code == 0 || code == EINPROGRESS)
        remember(capture, socket, dial);
    if (!blocks)
        return code;
    if (code == EINPROGRESS)
        code = try_connect(socket, listener);
    fcntl(socket, F_SETFL, flags);
    return code == EALREADY ? CAPTURE_UNFINISHED : code;
}

/* Returns 0 for a socket that is neither TCP nor MPTCP. */
static int tcp_state(int socket)
{
    struct tcp_info info = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info.tcpi_state});
    return info.tcpi_state;
}

static bool stays_inside(const struct plan *plan, struct pending_dial dial)
{
    VEC_EACH (port, &plan->routed_ports) {
        if (*port == dial.port)
            return false;
    }
    return loopback_has(dial.to);
}

int capture_connect(struct capture *capture, const struct plan *plan, const struct call *call,
                    int socket, union inet_address *address, socklen_t size)
{
    struct pending_dial dial = {0};
    if (!address_of_socket(&address->any, size, &dial.to, &dial.port) || stays_inside(plan, dial))
        return CAPTURE_UNFINISHED;
    int state = tcp_state(socket);
    if (!state)
        return CAPTURE_UNFINISHED;
    *address = inet_address_of(address->any.sa_family, SANDBOX_ADDRESS, LISTENER_PORT);
    if (state != TCP_CLOSE) /* the caller asks how its earlier call has turned out */
        return CAPTURE_UNFINISHED;

    cleanup_arena struct arena arena = {0};
    struct error ignored;
    if (!host_of(capture, dial.to, &arena))
        return ENETUNREACH;
    if (dial.port == 0)
        return ECONNREFUSED;
    if (!lineage_get(call->thread, &dial.action, NULL, &ignored) || !call_is_waiting(call))
        return EPERM;
    if (!capture->used && listen(capture->listener, MAX_PENDING) < 0)
        return errno;
    capture->used = true;
    return start_dial(capture, socket, address, dial);
}

int capture_fd(const struct capture *capture)
{
    return capture->used && !capture->starved ? capture->listener : -1;
}

static bool accept_one(struct capture *capture, struct channel *broker)
{
    union inet_address peer;
    socklen_t size = sizeof peer;
    cleanup_fd int socket =
        accept4(capture->listener, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    capture->starved = socket < 0 && errno != EAGAIN && errno != ECONNABORTED;
    struct address from;
    int port;
    if (socket < 0 || !address_of_socket(&peer.any, size, &from, &port))
        return false;
    struct pending_dial *dial = find_dial(capture, from, port);
    if (dial) {
        cleanup_arena struct arena arena = {0};
        channel_attach(broker, take_fd(&socket));
        queue_message(broker, MESSAGE_CONNECTED, NUMBERS(dial->action, dial->port),
                      host_of(capture, dial->to, &arena));
        forget(capture, dial);
    }
    return true;
}

void capture_accept(struct capture *capture, struct channel *broker)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        if (!accept_one(capture, broker) || capture->dialled.count == 0)
            return;
    }
}
