#include "shell-shim/process/tell.h"

#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "common/file.h"
#include "shell-shim/process/inspect.h"

/* O_NONBLOCK would be shared with all that have `fd`, so a pipe or terminal is opened anew. */
static int open_nonblocking(int fd, mode_t type)
{
    int access = fcntl(fd, F_GETFL) & O_ACCMODE;
    if ((!S_ISFIFO(type) && !S_ISCHR(type)) || (access != O_WRONLY && access != O_RDWR))
        return -1;
    return open(own_fd_path(fd).text, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static void write_without_waiting(int fd, struct span message)
{
    size_t size = MIN(message.size, PIPE_BUF);
    struct stat status;
    if (fstat(fd, &status) < 0)
        return;
    if (S_ISSOCK(status.st_mode)) {
        send(fd, message.data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        return;
    }
    /* Another user's pipe cannot be opened, but takes this much at once if it polls as ready. */
    cleanup_fd int own = open_nonblocking(fd, status.st_mode);
    struct pollfd target = {own >= 0 ? own : fd, POLLOUT, 0};
    if (poll(&target, 1, 0) == 1)
        (void)!write(target.fd, message.data, size);
}

bool tell_thread(pid_t thread, struct span message)
{
    cleanup_fd int taken = proc_take_fd(thread, STDERR_FILENO);
    if (taken >= 0)
        write_without_waiting(taken, message);
    return taken >= 0;
}

void tell_session(struct span message)
{
    write_without_waiting(STDERR_FILENO, message);
}
