/* Makes a change as its caller would have, on the very files that were judged. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "common/file.h"
#include "common/process.h"
#include "shell-shim/files/lift.h"
#include "shell-shim/files/pass.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/procfs.h"
#include "shell-shim/sandbox/mount.h"

enum {
    /* open ignores any other, where openat2 would fail. */
    OPEN_FLAGS = O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC |
                 O_DIRECT | O_NOFOLLOW | O_NOATIME,
    TERMINAL_MAJOR = 5, /* /dev/tty is its first */
};

/* The start of one of the caller's files in /proc. */
static bool read_start(pid_t thread, const char *entry, char *text, size_t size)
{
    cleanup_fd int fd = open(proc_path(thread, entry).text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);
    text[got < 0 ? 0 : got] = '\0';
    return got > 0;
}

/* The kernel applies it, since a folder's default ACL takes its place. */
static bool adopt_umask(pid_t thread)
{
    static const char key[] = "\nUmask:";
    char status[256];
    const char *line =
        read_start(thread, "status", status, sizeof status) ? strstr(status, key) : NULL;
    if (line)
        umask(strtol(line + strlen(key), NULL, 8));
    return line;
}

static int open_own_terminal(struct pass *pass, int flags)
{
    enum {
        TERMINAL_FIELD = 7
    };
    char line[256];
    read_start(pass->change->call.thread, "stat", line, sizeof line);
    const char *field = proc_stat_field(line, TERMINAL_FIELD);
    dev_t terminal = field ? (unsigned)strtol(field, NULL, 10) : 0;
    errno = ENXIO;
    return terminal
               ? open_directly(AT_FDCWD, arena_printf(&pass->arena, "/dev/pts/%u", minor(terminal)),
                               flags, 0)
               : -1;
}

static int open_target(struct pass *pass, int flags)
{
    const struct place *target = &pass->target;
    if (place_is(target, S_IFCHR) && target->status.stx_rdev_major == TERMINAL_MAJOR &&
        target->status.stx_rdev_minor == 0)
        return open_own_terminal(pass, flags);
    if (target->file >= 0)
        return open(own_fd_path(target->file).text, (flags & ~(O_NOFOLLOW | O_CREAT)) | O_CLOEXEC,
                    0);
    return open_directly(target->folder, target->name, flags, pass->change->mode);
}

/* The clerk never waits for a named pipe's reader or for a lease: the change comes round again. */
static int perform_open(struct pass *pass)
{
    struct change *change = pass->change;
    int flags = change->flags & OPEN_FLAGS;
    bool waits = !(flags & O_NONBLOCK);
    /* If what was found has gone by now, making a file in its place would not have been judged. */
    bool must_not_create = flags & O_CREAT && !pass_opens_to_write(pass);
    if (must_not_create)
        flags &= ~O_CREAT;
    cleanup_fd int fd = open_target(pass, flags | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && (!waits || fcntl(fd, F_SETFL, flags) == 0)) {
        pass->opened = take_fd(&fd);
        return 0;
    }
    if ((must_not_create && errno == ENOENT) ||
        (waits && (errno == EWOULDBLOCK || (errno == ENXIO && place_is(&pass->target, S_IFIFO)))))
        change->state = CHANGE_BLOCKED;
    return errno;
}

static void interrupt(int number)
{
    (void)number;
}

/* As truncate, but a wait that is longer than that ends with EINTR. */
static int truncate_within(int milliseconds, int file, off_t length)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
    event._sigev_un._tid = gettid();
    struct timespec period = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    timer_t timer;
    if (sigaction(SIGURG, &(struct sigaction){.sa_handler = interrupt}, NULL) < 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
        return -1;
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    mask_signal(SIG_UNBLOCK, SIGURG);
    int result = truncate(own_fd_path(file).text, length);
    timer_delete(timer);
    mask_signal(SIG_BLOCK, SIGURG);
    return result;
}

/* truncate waits for a lease, and an open with O_NONBLOCK to test for one would count as a read. */
static int perform_truncate(const struct pass *pass)
{
    uint64_t length = pass->change->number;
    struct rlimit limit;
    if (prlimit(pass->change->call.thread, RLIMIT_FSIZE, NULL, &limit) < 0)
        return -1;
    errno = EFBIG;
    if (length > limit.rlim_cur && length > pass->target.status.stx_size)
        return -1;
    /* 1, 2, 1, 4, ...: mostly brief, but in the end long enough for a slow FUSE server. */
    int patience = pass->change->pass & -pass->change->pass;
    int result = truncate_within(patience, pass->target.file, length);
    if (result < 0 && errno == EINTR)
        pass->change->state = CHANGE_BLOCKED;
    return result;
}

/* For a rename. If this fails, errno is EXDEV. */
static bool lift_folders(const struct pass *pass, bool (*lift)(int parent, const char *name))
{
    const struct place *source = &pass->source, *target = &pass->target;
    bool exchanges = pass->change->flags & RENAME_EXCHANGE;
    bool lifted = pass->plan->file_rules.is_reviewed &&
                  mount_of(source->folder) == mount_of(target->folder) &&
                  (!place_is(source, S_IFDIR) || lift(source->folder, source->name)) &&
                  (!exchanges || !place_is(target, S_IFDIR) || lift(target->folder, target->name));
    errno = EXDEV;
    return lifted;
}

static int perform_rename(struct pass *pass)
{
    const struct place *source = &pass->source, *target = &pass->target;
    if (pass->change->is_left_to_caller)
        return lift_folders(pass, lift_folder_if_stuck) ? 0 : -1;
    /* It was not judged, so it must stay in vain even if one of the names goes. */
    if (pass_renames_in_vain(pass) && !place_is_fixed(source)) {
        pass->source_path = pass->target_path;
        return (errno = failure_foresee(pass)) ? -1 : 0;
    }
    const char *from = place_spelling(source, &pass->arena);
    const char *to = place_spelling(target, &pass->arena);
    int result = renameat2(source->folder, from, target->folder, to, pass->change->flags);
    if (result == 0 || errno != EXDEV || !lift_folders(pass, lift_folder))
        return result;
    return renameat2(source->folder, from, target->folder, to, pass->change->flags);
}

static int perform_other(struct pass *pass)
{
    const struct change *change = pass->change;
    int folder = pass->target.folder;
    const char *name = folder >= 0 ? place_spelling(&pass->target, &pass->arena) : "";
    switch (change->kind) {
    case CHANGE_TRUNCATE:
        return perform_truncate(pass);
    case CHANGE_MODE:
        return chmod(own_fd_path(pass->target.file).text, change->mode);
    case CHANGE_NODE:
        return syscall(SYS_mknodat, folder, name, change->mode, change->number);
    case CHANGE_SYMLINK:
        return symlinkat(change->text, folder, name);
    case CHANGE_LINK:
        return linkat(AT_FDCWD, own_fd_path(pass->source.file).text, folder, name,
                      AT_SYMLINK_FOLLOW);
    case CHANGE_RENAME:
        return perform_rename(pass);
    default:
        return unlinkat(folder, name, change->flags);
    }
}

int change_perform(struct pass *pass)
{
    const struct change *change = pass->change;
    bool may_create =
        change->kind == CHANGE_NODE || (change->kind == CHANGE_OPEN && pass->target.missing);
    if ((may_create && !adopt_umask(change->call.thread)) || !call_is_waiting(&change->call))
        return ESRCH;
    if (change->kind == CHANGE_OPEN)
        return perform_open(pass);
    return perform_other(pass) < 0 ? errno : 0;
}
