#include "shell-shim/commands/file_call.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "common/file.h"

enum {
    MOST_LINKS = 40,
    /* A lease keeps a file closed for a moment, as on the trust files until they are filled. */
    LEASE_TRIES = 500,
    LEASE_MICROSECONDS = 10000,
};

/* The kernel must follow no link, and enter no folder of /proc: to this thread, those show the
 * shim's own memory and descriptors. openat2 could see to that, but root's filter refuses it. */
struct walk {
    int folder;
    char path[2 * PATH_MAX];
    char *rest; /* in `path` */
    int links;
};

static bool enter(struct walk *walk, const char *name)
{
    cleanup_fd int next = openat(walk->folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct statfs system;
    if (next < 0 || fstatfs(next, &system) < 0)
        return false;
    errno = EACCES;
    if (system.f_type == PROC_SUPER_MAGIC)
        return false;
    close_fd(&walk->folder);
    walk->folder = take_fd(&next);
    return true;
}

/* Puts a link's text before the rest of the path. */
static bool follow(struct walk *walk, const char *target)
{
    char joined[sizeof walk->path];
    size_t size =
        snprintf(joined, sizeof joined, "%s%s%s", target, walk->rest ? "/" : "", walk->rest ?: "");
    if (size >= sizeof joined || walk->links++ > MOST_LINKS) {
        errno = size >= sizeof joined ? ENAMETOOLONG : ELOOP;
        return false;
    }
    walk->rest = memcpy(walk->path, joined, size + 1);
    return target[0] != '/' || enter(walk, "/");
}

/* Returns the last name, which is in `walk->folder` and was not a link. Sets errno. */
static const char *walk_to_last(struct walk *walk, bool makes_parents)
{
    for (;;) {
        const char *name = strsep(&walk->rest, "/");
        if (!*name && walk->rest)
            continue;
        char target[PATH_MAX + 1] = "";
        if (readlinkat(walk->folder, name, target, PATH_MAX) > 0) {
            if (!follow(walk, target))
                return NULL;
            continue;
        }
        if (!walk->rest)
            return *name ? name : ".";
        if (errno == ENOENT && makes_parents && mkdirat(walk->folder, name, 0777) < 0 &&
            errno != EEXIST)
            return NULL;
        if (!enter(walk, name))
            return NULL;
    }
}

static bool is_regular(const struct stat *status)
{
    errno = S_ISDIR(status->st_mode) ? EISDIR : EINVAL;
    return S_ISREG(status->st_mode);
}

/* Merely opening a pipe would wake whoever waits at its other end, so the type is checked first. */
static int open_regular(int folder, const char *name, int flags, mode_t mode)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !is_regular(&status))
        return -1;
    cleanup_fd int fd = -1;
    flags |= O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    for (int tries = LEASE_TRIES; (fd = openat(folder, name, flags, mode)) < 0; tries--) {
        if (errno != EWOULDBLOCK || !tries)
            return -1;
        usleep(LEASE_MICROSECONDS);
    }
    return fstat(fd, &status) == 0 && is_regular(&status) ? take_fd(&fd) : -1;
}

static int open_requested(const struct file_request *request)
{
    int flags =
        request->writes ? O_WRONLY | O_CREAT | (request->appends ? O_APPEND : O_TRUNC) : O_RDONLY;
    struct walk walk = {.folder = -1};
    const char *name =
        follow(&walk, request->path) ? walk_to_last(&walk, request->makes_parents) : NULL;
    int fd = name ? open_regular(walk.folder, name, flags, request->mode) : -1;
    close_fd(&walk.folder);
    return fd;
}

static int read_part(int fd, struct file_call *call)
{
    for (size_t wanted = call->request.length + 1; call->size < wanted;) {
        ssize_t got = pread(fd, call->bytes + call->size, wanted - call->size,
                            call->request.offset + call->size);
        if (got <= 0)
            return got ? errno : 0;
        call->size += got;
    }
    return 0;
}

/* Takes `fd`. Some file systems report a failed write only when the file is closed. */
static int write_all(int fd, struct span data)
{
    struct error err;
    int failure = fd_write_all(fd, data, &err) ? 0 : err.code;
    return close(fd) < 0 && !failure ? errno : failure;
}

void file_call_perform(struct file_call *call)
{
    call->thread = gettid();
    cleanup_fd int fd = open_requested(&call->request);
    if (fd < 0)
        call->failure = errno;
    else if (!call->request.writes)
        call->failure = read_part(fd, call);
    else
        call->failure = write_all(take_fd(&fd), call->request.data);
}
