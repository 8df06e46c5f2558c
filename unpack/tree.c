#include "unpack/tree.h"

#include <archive_entry.h>
#include <search.h>
#include <stdio.h>

#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/digest.h"

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"

/* Half of PATH_MAX, so that the whole path on the host can still be opened and removed. */
enum {
    MAX_PATH_BYTES = 2048
};

/* Whiteouts hide only what lower layers left, wherever they stand in their own. So a layer marks
 * what it writes, and the folders on the way. */
struct mark {
    unsigned char path[DIGEST_BYTES];
    bool cleared; /* a folder in which nothing is left of lower layers */
};

struct layer {
    const struct tree *tree;
    struct archive *tar;
    void *marks;
    struct arena arena; /* for one entry */
};

static void layer_free(struct layer *layer)
{
    tdestroy(layer->marks, free);
    arena_free(&layer->arena);
}

static int compare_marks(const void *a, const void *b)
{
    return memcmp(a, b, DIGEST_BYTES);
}

static struct mark *find_mark(struct layer *layer, const char *path)
{
    struct mark wanted;
    digest(span_of(path), wanted.path);
    struct mark **found = tfind(&wanted, &layer->marks, compare_marks);
    return found ? *found : NULL;
}

static void add_mark(struct layer *layer, const char *path)
{
    if (find_mark(layer, path))
        return;
    struct mark *mark = allocate(sizeof *mark);
    digest(span_of(path), mark->path);
    if (!tsearch(mark, &layer->marks, compare_marks))
        exit_out_of_memory();
}

bool fail_reading(struct archive *archive, struct error *err)
{
    return fail(err, "%s", archive_error_string(archive) ?: "the archive is damaged");
}

bool quota_check_bytes(const struct quota *quota, int64_t used, struct error *err)
{
    return used <= quota->max_bytes || fail(err, "the image is larger than the limit of %lld GiB",
                                            (long long)(quota->max_bytes >> 30));
}

static bool count_entry(struct quota *quota, int64_t size, struct error *err)
{
    if (++quota->entries > quota->max_entries)
        return fail(err, "the image has more than the limit of %lld entries",
                    (long long)quota->max_entries);
    return quota_check_bytes(quota, size, err) &&
           quota_check_bytes(quota, quota->bytes += size > 0 ? size : 0, err);
}

static const char *on_disk(struct layer *layer, const char *path)
{
    return arena_printf(&layer->arena, "%s%s", layer->tree->root, path);
}

/* Sets `*type` to the S_IFMT bits, or to 0 if nothing is there. */
static bool find_type(const char *place, mode_t *type, struct error *err)
{
    struct stat status;
    *type = lstat(place, &status) == 0 ? status.st_mode & S_IFMT : 0;
    return *type || !is_fault(errno) || fail_errno(err, "cannot see what is there");
}

static bool check_length(const char *path, struct error *err)
{
    return strlen(path) <= MAX_PATH_BYTES ||
           fail(err, "a path is longer than the limit of %d bytes", MAX_PATH_BYTES);
}

/* Where an archive's name leads, with no link before its last component. */
static const char *locate(struct layer *layer, const char *name, struct error *err)
{
    if (!check_length(name, err))
        return NULL;
    const char *path = path_absolute(&layer->arena, "/", name);
    struct path_walk walk = {.root = layer->tree->root};
    if (!path_resolve(&walk, "/", path_parent(&layer->arena, path), err))
        return NULL;
    path = path_absolute(&layer->arena, walk.resolved, path_name(path));
    return check_length(path, err) ? path : NULL;
}

static bool make_folders(struct layer *layer, const char *path, struct error *err)
{
    if (find_mark(layer, path))
        return true;
    if (!make_folders(layer, path_parent(&layer->arena, path), err))
        return false;
    add_mark(layer, path);
    if (mkdir(on_disk(layer, path), 0755) == 0)
        return count_entry(layer->tree->quota, 0, err);
    return errno == EEXIST || fail_errno(err, "cannot create %s", path);
}

static bool remove_entry(const char *place, struct error *err)
{
    if (unlink(place) == 0 || errno == ENOENT || errno == ENOTDIR)
        return true;
    remove_tree(place);
    mode_t left;
    return find_type(place, &left, err) && (!left || fail(err, "cannot remove what was there"));
}

static int is_child(const struct dirent *entry)
{
    return !string_equal(entry->d_name, ".") && !string_equal(entry->d_name, "..");
}

static bool remove_lower(struct layer *layer, const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *place = arena_printf(&arena, "%s%s", layer->tree->root, path);
    struct mark *mark = find_mark(layer, path);
    if (!mark)
        return remove_entry(place, err);
    mode_t type = 0;
    if (!mark->cleared && !find_type(place, &type, err))
        return false;
    if (type != S_IFDIR)
        return true;
    mark->cleared = true;
    cleanup_free struct dirent **children = NULL;
    int count = scandir(place, &children, is_child, NULL);
    bool removed = count >= 0 || fail_errno(err, "cannot list %s", path);
    for (int i = 0; i < count; i++) {
        cleanup_free struct dirent *child = children[i];
        removed = removed && remove_lower(layer, path_absolute(&arena, path, child->d_name), err);
    }
    return removed;
}

static bool apply_whiteout(struct layer *layer, const char *path, struct error *err)
{
    const char *folder = path_parent(&layer->arena, path);
    const char *hidden = path_name(path) + strlen(WHITEOUT);
    if (string_equal(path_name(path), OPAQUE))
        return remove_lower(layer, folder, err);
    if (string_is_among(hidden, (const char *[]){"", ".", "..", NULL}))
        return fail(err, "the whiteout names no entry");
    return remove_lower(layer, path_absolute(&layer->arena, folder, hidden), err);
}

/* Compiled Python and make compare the times. */
static bool set_time(const char *place, struct archive_entry *entry, struct error *err)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)}};
    return utimensat(AT_FDCWD, place, times, AT_SYMLINK_NOFOLLOW) == 0 ||
           fail_errno(err, "cannot set its time");
}

/* The owner must be able to read everything, and to change every folder for the next layer. */
static mode_t safe_mode(struct archive_entry *entry)
{
    return (archive_entry_perm(entry) & 0755) |
           (archive_entry_filetype(entry) == AE_IFDIR ? S_IRWXU : S_IRUSR);
}

static bool add_file(struct layer *layer, struct archive_entry *entry, const char *place,
                     struct error *err)
{
    cleanup_fd int fd = open(place, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, safe_mode(entry));
    if (fd < 0)
        return fail_errno(err, "cannot create it");
    char chunk[64 << 10];
    int64_t left = archive_entry_size(entry);
    for (ssize_t size; (size = archive_read_data(layer->tar, chunk, sizeof chunk));) {
        if (size < 0)
            return fail_reading(layer->tar, err);
        if ((left -= size) < 0)
            return fail(err, "it is larger than its header says");
        if (!fd_write_all(fd, (struct span){chunk, size}, err))
            return false;
    }
    return set_time(place, entry, err);
}

static bool add_hard_link(struct layer *layer, const char *name, const char *path,
                          struct error *err)
{
    const char *target = locate(layer, name, err), *place = on_disk(layer, path);
    if (!target || string_equal(target, path))
        return target;
    /* What this layer wrote, but is not there, is a device or pipe that was dropped. */
    bool was_written = find_mark(layer, target);
    return remove_entry(place, err) &&
           (linkat(AT_FDCWD, on_disk(layer, target), AT_FDCWD, place, 0) == 0 ||
            (errno == ENOENT && was_written) ||
            fail_errno(err, "cannot link it to %.200s", target));
}

static bool add_entry(struct layer *layer, struct archive_entry *entry, const char *path,
                      struct error *err)
{
    if (archive_entry_hardlink(entry))
        return add_hard_link(layer, archive_entry_hardlink(entry), path, err);
    const char *place = on_disk(layer, path);
    mode_t type = 0;
    if (archive_entry_filetype(entry) == AE_IFDIR && !find_type(place, &type, err))
        return false;
    if (type == S_IFDIR)
        return chmod(place, safe_mode(entry)) == 0 || fail_errno(err, "cannot set its mode");
    if (!remove_entry(place, err))
        return false;
    switch (archive_entry_filetype(entry)) {
    case AE_IFDIR:
        return mkdir(place, safe_mode(entry)) == 0 || fail_errno(err, "cannot create it");
    case AE_IFREG:
        return add_file(layer, entry, place, err);
    case AE_IFLNK:
        return symlink(archive_entry_symlink(entry) ?: "", place) == 0
                   ? set_time(place, entry, err)
                   : fail_errno(err, "cannot create it");
    default: /* devices, pipes and sockets */
        return true;
    }
}

static bool apply_entry(struct layer *layer, struct archive_entry *entry, const char *name,
                        struct error *err)
{
    const char *path = locate(layer, name, err);
    if (!path || !count_entry(layer->tree->quota, archive_entry_size(entry), err))
        return false;
    const char *folder = path_parent(&layer->arena, path);
    if (!path[1] || strstr(folder, "/" WHITEOUT)) /* aufs kept its own books in such folders */
        return true;
    if (!make_folders(layer, folder, err))
        return false;
    if (starts_with(path_name(path), WHITEOUT))
        return apply_whiteout(layer, path, err);
    add_mark(layer, path);
    return add_entry(layer, entry, path, err);
}

bool tree_apply(const struct tree *tree, struct archive *tar, struct error *err)
{
    CLEANUP(layer_free) struct layer layer = {tree, tar};
    add_mark(&layer, "/");
    for (;;) {
        struct archive_entry *entry;
        int result = archive_read_next_header(tar, &entry);
        if (result == ARCHIVE_EOF)
            return true;
        /* It warns of names that are not ASCII, and then gives their bytes, as is wanted. */
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return fail_reading(tar, err);
        const char *name = archive_entry_pathname(entry);
        if (!name)
            return fail(err, "an entry has no name");
        if (!apply_entry(&layer, entry, name, err))
            return fail_within(err, "%.200s", name);
        arena_free(&layer.arena);
    }
}
