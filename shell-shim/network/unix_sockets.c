#include "shell-shim/network/unix_sockets.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "shell-shim/files/place.h"
#include "shell-shim/process/procfs.h"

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

bool unix_socket_is_allowed(const struct plan *plan, int fd, const struct stat *file)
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
