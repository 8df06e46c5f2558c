#include "common/file.h"

#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/vfs.h>

bool fd_read_all(int fd, size_t limit, struct buffer *out, struct error *err)
{
    for (size_t total = 0; total <= limit;) {
        size_t chunk = total + 4096;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, chunk), chunk));
        if (got < 0)
            return fail_errno(err, "read");
        buffer_resize(out, out->size + got);
        if (got == 0)
            return true;
        total += got;
    }
    error_set(err, "larger than the limit of %zu bytes", limit);
    err->code = EFBIG;
    return false;
}

bool fd_write_all(int fd, struct span bytes, struct error *err)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data + done, bytes.size - done));
        if (written < 0)
            return fail_errno(err, "write");
        done += written;
    }
    return true;
}

bool file_read(int dir, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    cleanup_fd int fd = openat(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return file_read_opened(fd, path, limit, out, err);
}

bool file_read_opened(int fd, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, "cannot read %s: not a regular file", path);
    return fd_read_all(fd, limit, out, err) || fail_within(err, "cannot read %s", path);
}

bool file_read_boot_id(struct buffer *out, struct error *err)
{
    return file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, out, err);
}

bool file_write(int dir, const char *path, int flags, mode_t mode, struct span bytes,
                struct error *err)
{
    cleanup_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | flags, mode);
    if (fd < 0)
        return fail_errno(err, "cannot write %s", path);
    return fd_write_all(fd, bytes, err) || fail_within(err, "%s", path);
}

bool file_replace(const char *path, mode_t mode, struct span bytes, struct error *err)
{
    cleanup_buffer struct buffer temporary = {0};
    buffer_printf(&temporary, "%s.XXXXXX", path);
    cleanup_fd int fd = mkostemp(temporary.data, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot write %s", path);
    if (!fd_write_all(fd, bytes, err))
        error_prepend(err, "%s", path);
    else if (fchmod(fd, mode) < 0 || fsync(fd) < 0 || rename(temporary.data, path) < 0)
        error_set_errno(err, "cannot write %s", path);
    else
        return true;
    unlink(temporary.data);
    return false;
}

const struct dirent *next_entry(DIR *listing)
{
    for (const struct dirent *entry; (errno = 0, entry = readdir(listing));) {
        if (!string_equal(entry->d_name, ".") && !string_equal(entry->d_name, ".."))
            return entry;
    }
    return NULL;
}

const char *next_name(DIR *listing)
{
    const struct dirent *entry = next_entry(listing);
    return entry ? entry->d_name : NULL;
}

const char *link_text(int dir, const char *path, struct arena *arena)
{
    char text[PATH_MAX];
    ssize_t size = readlinkat(dir, path, text, sizeof text);
    return size < 0 ? NULL : arena_span(arena, (struct span){text, size});
}

bool is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_on_file_system(int fd, long magic)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == magic;
}

int open_locked(int dir, const char *path, int how)
{
    cleanup_fd int folder = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder >= 0 && TEMP_FAILURE_RETRY(flock(folder, how)) == 0 ? take_fd(&folder) : -1;
}

bool make_directories(const char *path, mode_t mode, struct error *err)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    cleanup_free char *partial = copy_string(path);
    int cause = ENOENT; /* a failure that matters fails the later steps too, but as this */
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST && errno != ENOENT)
            cause = errno;
        *slash = '/';
    }
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    if (errno == ENOENT)
        errno = cause;
    return fail_errno(err, "cannot create the folder %s", path);
}

struct removal {
    dev_t device;
    int top;
    size_t raised; /* folders that were moved up to it */
    size_t last_name;
    bool keeps_modes;
};

static void empty_folder(struct removal *removal, int folder, int depth);

/* What lies too deep is moved to the top, so any tree takes few descriptors and short paths. */
static void raise_folder(struct removal *removal, int parent, const char *name)
{
    char fresh[32];
    do
        snprintf(fresh, sizeof fresh, "%zu", ++removal->last_name);
    while (faccessat(removal->top, fresh, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    removal->raised += renameat(parent, name, removal->top, fresh) == 0;
}

static void remove_entry(struct removal *removal, int parent, const char *name, int depth)
{
    enum {
        MOST_DEPTH = 16
    };
    struct stat status;
    if (unlinkat(parent, name, 0) == 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISDIR(status.st_mode) || (depth && status.st_dev != removal->device))
        return;
    if (!removal->keeps_modes && (status.st_mode & S_IRWXU) != S_IRWXU &&
        fchmodat(parent, name, S_IRWXU, 0) < 0)
        return;
    if (depth == MOST_DEPTH) {
        raise_folder(removal, parent, name);
        return;
    }
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (depth == 0)
        *removal = (struct removal){status.st_dev, folder, .keeps_modes = removal->keeps_modes};
    empty_folder(removal, folder, depth);
    unlinkat(parent, name, AT_REMOVEDIR);
}

/* Takes `folder`, which may be -1. */
static void empty_folder(struct removal *removal, int folder, int depth)
{
    cleanup_dir DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing) {
        close_fd(&folder);
        return;
    }
    for (bool again = true; again; rewinddir(listing)) {
        size_t before = removal->raised;
        for (const char *name; (name = next_name(listing));)
            remove_entry(removal, dirfd(listing), name, depth + 1);
        again = depth == 0 && removal->raised != before;
    }
}

void remove_tree(const char *path)
{
    remove_entry(&(struct removal){0}, AT_FDCWD, path, 0);
}

void remove_tree_as_is(int dir, const char *name)
{
    remove_entry(&(struct removal){.keeps_modes = true}, dir, name, 0);
}

bool release_standard_streams(unsigned keep, struct error *err)
{
    cleanup_fd int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        if (!(keep & 1U << fd) && (nothing < 0 || dup2(nothing, fd) < 0))
            return fail_errno(err, "cannot open /dev/null");
    }
    return true;
}

bool file_add_version(int dir, const char *path, struct buffer *out)
{
    struct stat status = {0};
    bool found = fstatat(dir, path, &status, AT_EMPTY_PATH) == 0;
    const int64_t facts[] = {status.st_ino, status.st_size, status.st_ctim.tv_sec,
                             status.st_ctim.tv_nsec};
    buffer_add(out, facts, sizeof facts);
    return found;
}
