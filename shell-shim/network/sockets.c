#include "shell-shim/network/sockets.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/file.h"
#include "common/process.h"
#include "shell-shim/files/place.h"
#include "shell-shim/network/unix_sockets.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/sandbox/capabilities.h"

struct connection {
    struct call call;
    int socket;
    int target; /* holds the checked file of a Unix socket, or is -1 */
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        union inet_address inet;
        char bytes[sizeof(struct sockaddr_storage) + 1]; /* always ends in NUL */
    } address;
    socklen_t size;
};

struct lookup {
    pid_t thread;
    unsigned capabilities; /* the shim's, which are not in effect meanwhile */
};

static int follow_in_proc(void *context, int folder, const char *name)
{
    const struct lookup *lookup = context;
    capabilities_use(lookup->capabilities);
    int fd = proc_follow_link(lookup->thread, folder, name);
    capabilities_use(0);
    return fd;
}

/* With the caller's rights, which must let it write the file. Returns an errno. */
static int find_target(struct connection *connection, const char *path)
{
    struct lookup lookup = {connection->call.thread};
    struct operand operand = {-1, path};
    int failure = path[0] == '/' ? 0 : operand_take_base(lookup.thread, AT_FDCWD, &operand);
    if (failure)
        return failure;
    cleanup_arena struct arena arena = {0};
    struct walker walker = {lookup.thread, &arena, follow_in_proc, &lookup};
    CLEANUP(place_close) struct place place = NO_PLACE;
    lookup.capabilities = capabilities_use(0);
    failure = place_find(&walker, operand, LINK_FOLLOWED, &place) ?: place_pin(&place);
    if (!failure && faccessat(place.file, "", W_OK, AT_EACCESS | AT_EMPTY_PATH) < 0 &&
        errno != EROFS)
        failure = errno;
    capabilities_use(lookup.capabilities);
    close_fd(&operand.base);
    connection->target = take_fd(&place.file);
    return failure;
}

/* Replaces a path with one that can only mean the file that was checked. Returns an errno. */
static int fix_target(const struct plan *plan, struct connection *connection)
{
    struct sockaddr_un *address = &connection->address.local;
    if (address->sun_family != AF_UNIX || !address->sun_path[0])
        return 0;

    const char *path = connection->address.bytes + offsetof(struct sockaddr_un, sun_path);
    int failure = find_target(connection, path);
    struct stat file;
    if (failure || fstat(connection->target, &file) < 0)
        return failure ?: errno;
    /* As for a socket that nobody serves, which is what a program that left one behind expects. */
    if (!S_ISSOCK(file.st_mode) || !unix_socket_is_allowed(plan, connection->target, &file))
        return ECONNREFUSED;

    snprintf(address->sun_path, sizeof address->sun_path, "%s",
             own_fd_path(connection->target).text);
    connection->size = sizeof *address;
    return 0;
}

static uint64_t network_of(int socket)
{
    uint64_t cookie = 0;
    getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

/* A socket that was given as a standard stream belongs to the host's network. Sets errno. */
static bool is_own_socket(int fd)
{
    uint64_t network = network_of(fd);
    cleanup_fd int own = network ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (own < 0)
        return false;
    errno = EPERM;
    return network == network_of(own);
}

static int copy_request(struct connection *connection)
{
    const struct call *call = &connection->call;
    connection->size = call->args[2];
    connection->socket = proc_take_fd(call->thread, call->args[0]);
    if (connection->socket < 0)
        return errno;
    if (!is_own_socket(connection->socket))
        return errno;
    if (connection->size > sizeof(struct sockaddr_storage))
        return EINVAL;
    if (!memory_read(call->thread, call->args[1], &connection->address, connection->size))
        return errno;
    return call_is_waiting(call) ? 0 : ESRCH;
}

static void finish(struct connection *connection, int code)
{
    close_fd(&connection->socket);
    close_fd(&connection->target);
    call_answer(&connection->call, code);
    free(connection);
}

static void *dial(void *argument)
{
    struct connection *connection = argument;
    int result = connect(connection->socket, &connection->address.any, connection->size);
    finish(connection, result < 0 ? errno : 0);
    return NULL;
}

/* A blocking connect waits for as long as the server's backlog is full, so it gets a thread. The
 * caller can clear O_NONBLOCK after the check, but that only holds up its own sandbox's commands.
 */
static void start_dialling(struct connection *connection)
{
    if (fcntl(connection->socket, F_GETFL) & O_NONBLOCK) {
        dial(connection);
        return;
    }
    int code = start_detached_thread(dial, connection);
    if (code != 0)
        finish(connection, code);
}

void sockets_connect(const struct plan *plan, struct capture *capture, const struct call *call)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->call = *call;
    connection->target = -1;
    int code = copy_request(connection);
    if (code == 0)
        code = fix_target(plan, connection);
    if (code == 0)
        code = capture_connect(capture, plan, call, connection->socket, &connection->address.inet,
                               connection->size);
    if (code == CAPTURE_UNFINISHED)
        start_dialling(connection);
    else
        finish(connection, code);
}

void sockets_make_pair(const struct call *call)
{
    int flags = call->args[1];
    int pair[2], given[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (flags & SOCK_NONBLOCK), 0, pair) < 0) {
        call_answer(call, errno);
        return;
    }
    bool done = true;
    for (int i = 0; i < 2; i++) {
        done = done && (given[i] = call_give_fd(call, pair[i], flags & SOCK_CLOEXEC)) >= 0;
        close_fd(&pair[i]);
    }
    done = done && memory_write(call->thread, call->args[3], given, sizeof given);
    call_answer(call, done ? 0 : errno);
}
