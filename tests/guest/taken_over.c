/* Linked into a guest's init with --wrap, this models a guest that an agent has taken over. There
 * is no shim or sandbox: the command runs as the guest's root, and its root folder is all that the
 * host serves. Its working directory is the guest's own root. */
#include <fcntl.h>
#include <sys/socket.h>

#include "shell-shim/sandbox/rootfs.h"
#include "shell-shim/shim.h"
#include "vm/guest/boot.h"
#include "vm/guest/lock.h"

__typeof__(boot_open_link) __real_boot_open_link, __wrap_boot_open_link;
__typeof__(shim_start) __wrap_shim_start;
__typeof__(lock_load) __wrap_lock_load;

enum {
    AS_SHIM_FD = 8, /* what the command sends here goes to the host, with any socket */
    LINK_FD = 9,    /* the serial port itself */
    ABOVE_THOSE,
};

static int link_port;

int __wrap_boot_open_link(struct error *err)
{
    return link_port = __real_boot_open_link(err);
}

bool __wrap_lock_load(struct lock_maps *maps, struct error *err)
{
    (void)maps, (void)err;
    return true;
}

/* Init keeps the shim's end open too, so that it outlives the command. */
int __wrap_shim_start(const struct plan *plan, pid_t *pid, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || (*pid = fork()) < 0) {
        error_set_errno(err, "cannot start the command");
        return -1;
    }
    if (*pid > 0)
        return ends[0];
    int as_shim = fcntl(ends[1], F_DUPFD_CLOEXEC, ABOVE_THOSE);
    int port = fcntl(link_port, F_DUPFD_CLOEXEC, ABOVE_THOSE);
    if (dup2(as_shim, AS_SHIM_FD) >= 0 && dup2(port, LINK_FD) >= 0 && chroot(VIEW_FOLDER) == 0)
        execve(plan->argv[0], plan->argv, plan->env);
    abort();
}
