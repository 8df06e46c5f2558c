#include "broker/review/changes/entry.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "broker/review/layer.h"
#include "broker/review/overlay.h"
#include "common/path.h"

struct tree_entry entry_from(const struct stat *status)
{
    mode_t mode = status->st_mode;
    return (struct tree_entry){S_ISREG(mode)   ? ENTRY_FILE
                               : S_ISLNK(mode) ? ENTRY_LINK
                               : S_ISDIR(mode) ? ENTRY_FOLDER
                                               : ENTRY_SPECIAL,
                               mode,
                               status->st_uid,
                               status->st_gid,
                               status->st_nlink,
                               status->st_size,
                               (int64_t)status->st_ino,
                               nanoseconds_of(status->st_ctim),
                               nanoseconds_of(status->st_mtim)};
}

bool entry_look(int folder, const char *name, struct tree_entry *entry)
{
    struct stat status;
    bool found = fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
    *entry = found ? entry_from(&status) : (struct tree_entry){0};
    return found || errno == ENOENT;
}

bool entry_same_version(const struct tree_entry *a, const struct tree_entry *b)
{
    return a->kind == b->kind && a->inode == b->inode && a->size == b->size && a->ctime == b->ctime;
}

/* A chmod would do as well, but a running session would see it, and an interruption would leave it.
 * True at most once. */
static bool overcome_own_modes(void)
{
    static bool tried;
    if (tried)
        return false;
    tried = true;
    overlay_override_modes();
    return true;
}

static int open_beneath(int root, const char *path, int flags)
{
    struct open_how how = {.flags = flags | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    int fd;
    do
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    while (fd < 0 && errno == EACCES && overcome_own_modes());
    return fd;
}

int entry_open_folder(int root, struct span path)
{
    /* The dot makes it fail now if the folder can be listed but not searched. */
    cleanup_buffer struct buffer inside = {0};
    buffer_printf(&inside, "%.*s%s.", SPAN_ARG(path), path.size ? "/" : "");
    return open_beneath(root, inside.data, O_RDONLY | O_DIRECTORY);
}

int entry_open_folder_to_change(int root, struct span path)
{
    int folder = entry_open_folder(root, path);
    if (folder >= 0 && faccessat(folder, ".", W_OK, AT_EACCESS) < 0 && errno == EACCES)
        overcome_own_modes();
    return folder;
}

int entry_open_file(int root, const char *path, struct tree_entry *now)
{
    cleanup_fd int fd = open_beneath(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || !entry_look(fd, "", now))
        return -1;
    errno = ENOENT;
    return now->kind == ENTRY_FILE ? take_fd(&fd) : -1;
}

static bool read_link(int root, const char *path, struct buffer *out, struct error *err)
{
    cleanup_fd int folder = entry_open_folder(root, path_folder(path));
    ssize_t size =
        folder < 0 ? -1
                   : readlinkat(folder, path_name(path), buffer_reserve(out, PATH_MAX), PATH_MAX);
    if (size < 0)
        return fail_errno(err, "cannot read %s", path);
    buffer_resize(out, out->size + size);
    return true;
}

bool entry_read(int root, const char *path, enum entry_kind kind, struct buffer *out,
                struct error *err)
{
    if (kind == ENTRY_LINK)
        return read_link(root, path, out, err);
    if (kind != ENTRY_FILE)
        return true;
    struct tree_entry now;
    cleanup_fd int fd = entry_open_file(root, path, &now);
    return file_read_opened(fd, path, MOST_READ_BYTES, out, err);
}

struct fingerprint fingerprint_of(struct span contents)
{
    struct fingerprint print = {true};
    digest(contents, print.bytes);
    return print;
}

struct fingerprint fingerprint_of_version(const struct tree_entry *entry)
{
    /* Not hashed, so that no file's contents can pose as it. */
    const int64_t facts[DIGEST_BYTES / sizeof(int64_t)] = {entry->inode, entry->size, entry->ctime};
    struct fingerprint print = {true};
    memcpy(print.bytes, facts, sizeof facts);
    return print;
}

bool entry_fingerprint(int root, const char *path, const struct tree_entry *entry,
                       struct fingerprint *out, struct error *err)
{
    cleanup_buffer struct buffer contents = {0};
    if (entry->size > MOST_READ_BYTES)
        *out = fingerprint_of_version(entry);
    else if (entry_read(root, path, entry->kind, &contents, err))
        *out = fingerprint_of(buffer_span(&contents));
    else
        return false;
    return true;
}

bool entry_same_contents(int one_root, int other_root, const char *path, enum entry_kind kind)
{
    if (kind == ENTRY_LINK) {
        cleanup_buffer struct buffer one = {0}, other = {0};
        struct error ignored;
        return read_link(one_root, path, &one, &ignored) &&
               read_link(other_root, path, &other, &ignored) &&
               span_equal(buffer_span(&one), buffer_span(&other));
    }
    struct tree_entry now;
    cleanup_fd int one = entry_open_file(one_root, path, &now);
    cleanup_fd int other = entry_open_file(other_root, path, &now);
    return one >= 0 && other >= 0 && layer_read_alike(one, other);
}
