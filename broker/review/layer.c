#include "broker/review/layer.h"

#include <linux/fs.h>
#include <search.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <time.h>

#include "common/file.h"
#include "common/order.h"
#include "common/path.h"

#define OPAQUE "user.overlay.opaque"
#define SOURCE "user.weir.source" /* on a copy: the struct version of what it was made from */

int layer_open_folder(int folder, const char *name)
{
    return openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

DIR *layer_list(int folder)
{
    int own = layer_open_folder(folder, ".");
    return own < 0 ? NULL : fdopendir(own);
}

bool layer_add_names(int folder, string_vec *names, struct arena *arena)
{
    if (folder < 0)
        return true;
    cleanup_dir DIR *listing = layer_list(folder);
    for (const char *name; listing && (name = next_name(listing));)
        vec_push(names, arena_string(arena, name));
    return listing && errno == 0;
}

void layer_sort_names(string_vec *names)
{
    sort_strings(names);
    size_t kept = 0;
    VEC_EACH (name, names) {
        if (!kept || !string_equal(*name, names->items[kept - 1]))
            names->items[kept++] = *name;
    }
    names->count = kept;
}

bool layer_has_vanished(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP || code == ENXIO || code == EINVAL;
}

int layer_open_file(int folder, const char *name, struct stat *status)
{
    cleanup_fd int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || fstat(file, status) < 0)
        return -1;
    errno = ELOOP;
    return S_ISREG(status->st_mode) ? take_fd(&file) : -1;
}

bool layer_is_opaque(int folder)
{
    char value;
    return fgetxattr(folder, OPAQUE, &value, 1) == 1 && value == 'y';
}

struct version {
    int64_t inode, size, seconds, nanoseconds;
};

static struct version version_of(const struct stat *status)
{
    return (struct version){(int64_t)status->st_ino, status->st_size, status->st_ctim.tv_sec,
                            status->st_ctim.tv_nsec};
}

static bool is_copy_of(int copy, const struct stat *source)
{
    struct version noted, present = version_of(source);
    return fgetxattr(copy, SOURCE, &noted, sizeof noted) == sizeof noted &&
           memcmp(&noted, &present, sizeof noted) == 0;
}

bool layer_read_alike(int one, int other)
{
    for (char own[1 << 15], theirs[sizeof own];;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(one, own, sizeof own));
        if (got < 0 || TEMP_FAILURE_RETRY(read(other, theirs, sizeof theirs)) != got ||
            memcmp(own, theirs, got) != 0)
            return false;
        if (got == 0)
            return true;
    }
}

bool layer_has_same_bytes(int folder, int other, const char *name)
{
    struct stat own, theirs;
    cleanup_fd int first = layer_open_file(folder, name, &own);
    cleanup_fd int second = layer_open_file(other, name, &theirs);
    return first >= 0 && second >= 0 && own.st_size == theirs.st_size &&
           (is_copy_of(second, &own) || layer_read_alike(first, second));
}

static bool copy_range(int from, int to, off_t start, off_t end)
{
    if (lseek(to, start, SEEK_SET) < 0)
        return false;
    for (ssize_t sent = 1; start < end && sent;) {
        if ((sent = sendfile(to, from, &start, end - start)) < 0)
            return false;
    }
    return true;
}

bool layer_copy_bytes(int from, int to, off_t size)
{
    if (size == 0 || ioctl(to, FICLONE, from) == 0)
        return true;
    off_t start, end = 0;
    while (end < size && (start = lseek(from, end, SEEK_DATA)) >= 0 &&
           (end = lseek(from, start, SEEK_HOLE)) >= 0) {
        if (!copy_range(from, to, start, MIN(end, size)))
            return false;
    }
    return end == size || ((end > size || errno == ENXIO) && ftruncate(to, size) == 0);
}

static bool copy_attributes(int to, const struct stat *status)
{
    mode_t kept = S_ISDIR(status->st_mode) ? 07777 : 01777;
    return fchmod(to, status->st_mode & kept) == 0 &&
           futimens(to, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
}

/* A file that changed within this tick of the clock could change again and keep its version. */
static void note_source(int copy, const struct stat *source, struct timespec before)
{
    struct version version = version_of(source);
    if (version.seconds < before.tv_sec ||
        (version.seconds == before.tv_sec && version.nanoseconds < before.tv_nsec))
        fsetxattr(copy, SOURCE, &version, sizeof version, 0);
}

static bool copy_file(int from, const char *name, int to, const char *new_name, bool notes_source)
{
    struct stat status;
    struct timespec before;
    clock_gettime(CLOCK_REALTIME_COARSE, &before);
    cleanup_fd int source = layer_open_file(from, name, &status);
    cleanup_fd int copy =
        source < 0 ? -1 : openat(to, new_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0 || !layer_copy_bytes(source, copy, status.st_size))
        return false;
    if (notes_source)
        note_source(copy, &status, before);
    return copy_attributes(copy, &status);
}

static bool copy_special(int from, const char *name, const struct stat *status, int to,
                         const char *new_name)
{
    char text[PATH_MAX] = "";
    bool made;
    if (S_ISLNK(status->st_mode)) {
        made = readlinkat(from, name, text, sizeof text - 1) >= 0 &&
               symlinkat(text, to, new_name) == 0;
    } else {
        made = mknodat(to, new_name, status->st_mode & (S_IFMT | 0777), 0) == 0;
    }
    return made && utimensat(to, new_name, (struct timespec[]){status->st_atim, status->st_mtim},
                             AT_SYMLINK_NOFOLLOW) == 0;
}

bool layer_copy_entry(int from, const char *name, int to, const char *new_name)
{
    struct stat status;
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    return S_ISREG(status.st_mode) ? copy_file(from, name, to, new_name, false)
                                   : copy_special(from, name, &status, to, new_name);
}

struct copier {
    struct layer_copy *copy;
    struct arena arena;
    int top;            /* of the copy */
    struct buffer path; /* from there */
    void *linked;       /* a tree of struct first_name */
    struct error *err;
};

/* Where a file that has several names was copied to. */
struct first_name {
    struct version version;
    const char *path;
};

static int compare_versions(const void *first, const void *second)
{
    return memcmp(first, second, sizeof(struct version));
}

static bool link_to_first_name(struct copier *copier, const struct stat *status, int to,
                               const char *name)
{
    if (status->st_nlink < 2)
        return false;
    struct first_name *own = arena_new(&copier->arena, struct first_name, 1);
    own->version = version_of(status);
    struct first_name **first = tsearch(own, &copier->linked, compare_versions);
    if (first && *first != own && linkat(copier->top, (*first)->path, to, name, 0) == 0)
        return true;
    if (first)
        (*first)->path = arena_string(&copier->arena, copier->path.data);
    return false;
}

static bool share(int earlier, const char *name, const struct stat *source, int to)
{
    struct stat status;
    cleanup_fd int file = earlier < 0 ? -1 : layer_open_file(earlier, name, &status);
    return file >= 0 && is_copy_of(file, source) && linkat(earlier, name, to, name, 0) == 0;
}

/* The same folder in each tree. */
struct level {
    int from, to, earlier;
    int depth;
};

static void level_close(struct level *level)
{
    close_fd(&level->from);
    close_fd(&level->to);
    close_fd(&level->earlier);
}

static bool fail_here(struct copier *copier)
{
    return fail_errno(copier->err, "cannot copy %s", buffer_string(&copier->path));
}

static bool copy_folder(struct copier *copier, const struct level *level);

static bool copy_member(struct copier *copier, const struct level *level, const char *name)
{
    struct stat status;
    if (fstatat(level->from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || fail_here(copier);
    if (S_ISDIR(status.st_mode)) {
        CLEANUP(level_close) struct level inner = {-1, -1, -1, level->depth + 1};
        if ((inner.from = layer_open_folder(level->from, name)) < 0)
            return layer_has_vanished(errno) || fail_here(copier);
        if (mkdirat(level->to, name, 0700) < 0 ||
            (inner.to = layer_open_folder(level->to, name)) < 0)
            return errno == EEXIST || fail_here(copier);
        inner.earlier = layer_open_folder(level->earlier, name);
        return copy_folder(copier, &inner);
    }
    copier->copy->files++;
    if (!S_ISREG(status.st_mode))
        return copy_special(level->from, name, &status, level->to, name) ||
               (layer_has_vanished(errno) || errno == EEXIST) || fail_here(copier);
    copier->copy->bytes += status.st_size;
    if (link_to_first_name(copier, &status, level->to, name) ||
        share(level->earlier, name, &status, level->to) ||
        copy_file(level->from, name, level->to, name, copier->copy->earlier))
        return true;
    int code = errno;
    bool was_begun = faccessat(level->to, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    errno = code;
    return code == EEXIST || (layer_has_vanished(code) && !was_begun) || fail_here(copier);
}

static bool copy_folder(struct copier *copier, const struct level *level)
{
    if (level->depth > LAYER_MOST_DEPTH)
        return fail(copier->err,
                    "the folders in %.100s... are nested more than %d deep; remove them",
                    copier->path.data, LAYER_MOST_DEPTH);
    cleanup_dir DIR *listing = layer_list(level->from);
    if (!listing)
        return errno == ENOENT || fail_here(copier);
    size_t length = copier->path.size;
    for (const char *name; (name = next_name(listing));) {
        buffer_printf(&copier->path, "/%s", name);
        if (!copy_member(copier, level, name))
            return false;
        buffer_resize(&copier->path, length);
    }
    if (errno)
        return fail_here(copier);
    struct stat status;
    return ((!layer_is_opaque(level->from) || fsetxattr(level->to, OPAQUE, "y", 1, 0) == 0) &&
            fstat(level->from, &status) == 0 && copy_attributes(level->to, &status)) ||
           fail_here(copier);
}

bool layer_copy(struct layer_copy *copy, const char *from, const char *to, struct error *err)
{
    CLEANUP(level_close) struct level top = {layer_open_folder(AT_FDCWD, from), -1, -1};
    if (top.from < 0 || mkdir(to, 0700) < 0 || (top.to = layer_open_folder(AT_FDCWD, to)) < 0)
        return fail_errno(err, "cannot copy %s to %s", from, to);
    top.earlier = layer_open_folder(AT_FDCWD, copy->earlier ?: "");
    struct copier copier = {copy, .top = top.to, .err = err};
    buffer_add_char(&copier.path, '.');
    bool copied = copy_folder(&copier, &top);
    tree_forget(copier.linked);
    buffer_free(&copier.path);
    arena_free(&copier.arena);
    return copied;
}

static uint64_t mix(uint64_t sum, uint64_t number)
{
    sum = (sum ^ number) * 0x9E3779B97F4A7C15U;
    return sum ^ sum >> 29;
}

static uint64_t version_below(int parent, const char *name, int depth)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    struct version own = version_of(&status);
    uint64_t sum = mix(mix(mix(mix(0, own.inode), own.size), own.seconds), own.nanoseconds);
    int folder = S_ISDIR(status.st_mode) && depth <= LAYER_MOST_DEPTH + 1
                     ? layer_open_folder(parent, name)
                     : -1;
    cleanup_dir DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    for (const char *member; listing && (member = next_name(listing));)
        sum += version_below(folder, member, depth + 1);
    return sum;
}

uint64_t layer_version(const char *path)
{
    return version_below(AT_FDCWD, path, 0);
}
