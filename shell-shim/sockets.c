#include "shell-shim/sockets.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "common/file.h"
#include "common/process.h"
#include "shell-shim/attempt.h"
#include "shell-shim/files/place.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/procfs.h"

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

static bool describes(const struct nlmsghdr *reply, const struct stat *file)
{
    enum {
        MINOR_BITS = 20
    }; /* the kernel's own form of a device number */
    const struct unix_diag_msg *socket = NLMSG_DATA(reply);
    int left = reply->nlmsg_len - NLMSG_LENGTH(sizeof *socket);
    for (const struct rtattr *item = (const void *)(socket + 1); RTA_OK(item, left);
         item = RTA_NEXT(item, left)) {
        const struct unix_diag_vfs *bound = RTA_DATA(item);
        if (item->rta_type == UNIX_DIAG_VFS && bound->udiag_vfs_ino == (uint32_t)file->st_ino &&
            bound->udiag_vfs_dev == (major(file->st_dev) << MINOR_BITS | minor(file->st_dev)))
            return true;
    }
    return false;
}

/* Asks the kernel for the sockets of the sandbox's network namespace. */
static bool is_bound_inside(const struct stat *file)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
        {.sdiag_family = AF_UNIX, .udiag_states = ~0U, .udiag_show = UDIAG_SHOW_VFS},
    };
    cleanup_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0 || send(kernel, &request, sizeof request, 0) < 0)
        return false;

    struct nlmsghdr replies[8192 / sizeof(struct nlmsghdr)];
    for (ssize_t left; (left = recv(kernel, replies, sizeof replies, MSG_DONTWAIT)) > 0;) {
        for (const struct nlmsghdr *reply = replies; NLMSG_OK(reply, (size_t)left);
             reply = NLMSG_NEXT(reply, left)) {
            if (reply->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return false;
            if (describes(reply, file))
                return true;
        }
    }
    return false;
}

/* The file system's own device number. On btrfs and overlayfs, stat gives another. */
static dev_t device_of_mount(int fd)
{
    uint64_t mount = mount_of(fd);
    cleanup_buffer struct buffer mounts = {0};
    struct error ignored;
    if (!mount || !file_read(AT_FDCWD, "/proc/self/mountinfo", 1 << 28, &mounts, &ignored))
        return 0;
    return mountinfo_device(buffer_string(&mounts), mount);
}

static bool may_connect(const struct plan *plan, int fd, const struct stat *file)
{
    VEC_EACH (mount, &plan->mounts) {
        struct stat status;
        if ((mount->kind != MOUNT_PRIVATE && mount->kind != MOUNT_SOCKET) ||
            stat(mount->path, &status) < 0)
            continue;
        if (mount->kind == MOUNT_PRIVATE ? status.st_dev == file->st_dev : same_file(&status, file))
            return true;
    }
    struct stat bound = {.st_dev = device_of_mount(fd), .st_ino = file->st_ino};
    return is_bound_inside(&bound);
}

/* Replaces a path with one that can only mean the file that was checked. Returns an errno. */
static int fix_target(const struct plan *plan, struct connection *connection)
{
    struct sockaddr_un *address = &connection->address.local;
    if (address->sun_family != AF_UNIX || !address->sun_path[0])
        return 0;

    const char *path = connection->address.bytes + offsetof(struct sockaddr_un, sun_path);
    connection->target = attempt_open(connection->call.thread, AT_FDCWD, path);
    struct stat file;
    if (connection->target < 0 || fstat(connection->target, &file) < 0)
        return errno;
    /* As for a socket that nobody serves, which is what a program that left one behind expects. */
    if (!S_ISSOCK(file.st_mode) || !may_connect(plan, connection->target, &file))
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
