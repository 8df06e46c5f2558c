#include "shell-shim/files/place.h"

#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>

#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/mount.h"

enum {
    MOST_LINKS = 40
};

int entry_status(int folder, const char *name, struct statx *status)
{
    return statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH,
                 STATX_BASIC_STATS | STATX_MNT_ID, status) < 0
               ? errno
               : 0;
}

uint64_t mount_of(int fd)
{
    struct statx status;
    return entry_status(fd, "", &status) ? 0 : status.stx_mnt_id;
}

bool same_inode(const struct statx *a, const struct statx *b)
{
    return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major &&
           a->stx_dev_minor == b->stx_dev_minor;
}

bool is_in_proc(int fd)
{
    return is_on_file_system(fd, PROC_SUPER_MAGIC);
}

const char *own_fd_name(int fd, struct arena *arena)
{
    return link_text(AT_FDCWD, own_fd_path(fd).text, arena);
}

/* If a process is not dumpable, /proc gives its descriptors to a root that the sandbox lacks. */
static int take_listed_fd(pid_t owner, const char *name)
{
    char *end;
    long number = strtol(name, &end, 10);
    int fd = *end || number != (int)number ? -1 : proc_take_fd(owner, number);
    errno = ENOENT;
    return fd;
}

int proc_follow_link(pid_t thread, int folder, const char *name)
{
    static const char start[] = "/proc/";
    cleanup_arena struct arena arena = {0};
    const char *path = own_fd_name(folder, &arena);
    pid_t owner = path && starts_with(path, start) ? strtol(path + strlen(start), NULL, 10) : 0;
    if (owner <= 0 || tgkill(getpid(), owner, 0) == 0) {
        errno = EACCES;
        return -1;
    }
    bool is_own = owner == thread || tgkill(proc_status(owner, "Tgid"), thread, 0) == 0;
    unsigned before = is_own ? 0 : capabilities_use(0);
    int fd = openat(folder, name, O_PATH | O_CLOEXEC);
    if (!is_own)
        capabilities_use(before);
    if (fd < 0 && errno == EACCES && is_own && string_equal(path_name(path), "fd"))
        return take_listed_fd(owner, name);
    return fd;
}

void place_close(struct place *place)
{
    close_fd(&place->folder);
    close_fd(&place->file);
}

int place_pin(struct place *place)
{
    if (place->missing)
        return place->missing;
    if (place->file < 0)
        place->file = open_directly(place->folder, place->name, O_PATH | O_NOFOLLOW, 0);
    if (place->file < 0 || entry_status(place->file, "", &place->status))
        return errno;
    return place->has_slash && !place_is(place, S_IFDIR) ? ENOTDIR : 0;
}

static int find(struct walker *walker, int base, const char *path, enum last_link last,
                struct place *place);

/* Returns a descriptor, or -1 with errno. */
static int open_folder_by_steps(struct walker *walker, int base, char *path)
{
    cleanup_fd int folder = open_directly(base, path[0] == '/' ? "/" : ".", O_PATH, 0);
    for (const char *name; folder >= 0 && (name = strsep(&path, "/"));) {
        if (!*name)
            continue;
        CLEANUP(place_close) struct place next = NO_PLACE;
        next.has_slash = true;
        if ((errno = find(walker, folder, name, LINK_FOLLOWED, &next) ?: place_pin(&next)))
            return -1;
        close_fd(&folder);
        folder = take_fd(&next.file);
    }
    return take_fd(&folder);
}

static int open_folder(struct walker *walker, int base, struct span path)
{
    if (!path.size)
        return fcntl(base, F_DUPFD_CLOEXEC, 0);
    char *text = arena_span(walker->arena, path);
    int folder = open_directly(base, text, O_PATH | O_DIRECTORY, 0);
    /* The kernel may refuse the clerk a link in /proc before it sees that it is not to follow it.
     */
    return folder >= 0 || (errno != ELOOP && errno != EACCES)
               ? folder
               : open_folder_by_steps(walker, base, text);
}

/* Takes `file`, which may be the -1 of a failure. */
static int become_file(struct place *place, int file)
{
    place->missing = 0;
    return (place->file = file) < 0 ? errno : place_pin(place);
}

static int follow(struct walker *walker, struct place *place, bool in_proc)
{
    cleanup_fd int folder = take_fd(&place->folder);
    if (++walker->links > MOST_LINKS)
        return ELOOP;
    if (in_proc && !string_equal(place->name, "self") && !string_equal(place->name, "thread-self"))
        return become_file(place, walker->follow_in_proc(walker->context, folder, place->name));
    const char *text = in_proc ? arena_printf(walker->arena, "%d", walker->thread)
                               : link_text(folder, place->name, walker->arena);
    return text ? find(walker, folder, text, LINK_FOLLOWED, place) : errno;
}

static int find(struct walker *walker, int base, const char *path, enum last_link last,
                struct place *place)
{
    size_t size = strlen(path);
    for (; size > 1 && path[size - 1] == '/'; size--)
        place->has_slash = true;
    path = arena_span(walker->arena, (struct span){path, size});
    place->name = string_equal(path, "/") ? path : path_name(path);
    if ((place->folder = open_folder(walker, base, path_folder(path))) < 0)
        return errno;
    place->missing = entry_status(place->folder, place->name, &place->status);
    if (place->missing == ENOTDIR)
        return ENOTDIR;

    /* The descriptors of a process that is not dumpable are listed only to itself. */
    bool is_link = place_is(place, S_IFLNK), is_closed = place->missing == EACCES;
    bool follows = last == LINK_FOLLOWED || (last == LINK_FOLLOWED_BY_SLASH && place->has_slash);
    errno = 0;
    bool in_proc = follows && (is_link || is_closed) && is_in_proc(place->folder);
    if (is_fault(errno))
        return errno;
    if (in_proc || (follows && is_link))
        return follow(walker, place, in_proc);
    return is_closed ? EACCES : 0;
}

int place_find(struct walker *walker, struct operand operand, enum last_link last,
               struct place *place)
{
    walker->links = 0;
    if (operand.path && !operand.path[0])
        return ENOENT;
    if (!operand.path)
        return become_file(place, fcntl(operand.base, F_DUPFD_CLOEXEC, 0));
    int failure = find(walker, operand.base, operand.path, last, place);
    if (failure || !walker->links)
        return failure;
    const char *base = operand.base < 0 ? "/" : own_fd_name(operand.base, walker->arena);
    if (base && base[0] == '/')
        place->as_written = path_absolute(walker->arena, base, operand.path);
    return 0;
}

const char *place_path(const struct place *place, struct arena *arena)
{
    if (place->folder >= 0) {
        const char *folder = own_fd_name(place->folder, arena);
        return folder ? arena_printf(arena, "%s/%s", folder[1] ? folder : "", place->name) : NULL;
    }
    if (!place->status.stx_nlink)
        return "";
    const char *path = own_fd_name(place->file, arena);
    struct statx named;
    bool is_gone = path && (path[0] != '/' ||
                            (strstr(path, " (deleted)") && (entry_status(AT_FDCWD, path, &named) ||
                                                            !same_inode(&named, &place->status))));
    return is_gone ? "" : path;
}

const char *place_spelling(const struct place *place, struct arena *arena)
{
    return place->has_slash ? arena_printf(arena, "%s/", place->name) : place->name;
}

bool place_is_fixed(const struct place *place)
{
    return place->folder >= 0 &&
           (string_equal(place->name, "/") || string_equal(place->name, ".") ||
            string_equal(place->name, ".."));
}
