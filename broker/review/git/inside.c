#include "broker/review/git/inside.h"

#include "broker/review/layer.h"
#include "common/file.h"
#include "common/order.h"

bool inside_has_changed(const struct inside *folder, const char *name)
{
    struct stat status;
    return folder->upper >= 0 && fstatat(folder->upper, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static struct inside step_into(const struct inside *folder, const char *name)
{
    struct inside next = {layer_open_folder(folder->upper, name), -1};
    if (next.upper >= 0 ? !layer_is_opaque(next.upper) : !inside_has_changed(folder, name))
        next.lower = layer_open_folder(folder->lower, name);
    return next;
}

struct inside inside_enter(const struct inside *folder, const char *path)
{
    cleanup_free char *copy = copy_string(path);
    struct inside here = {layer_open_folder(folder->upper, "."),
                          layer_open_folder(folder->lower, ".")};
    for (char *rest = copy; rest && rest[0];) {
        cleanup_inside struct inside parent = here;
        here = step_into(&parent, strsep(&rest, "/"));
    }
    return here;
}

struct inside inside_open_real(const char *path)
{
    return (struct inside){-1, layer_open_folder(AT_FDCWD, path)};
}

struct inside inside_open(const struct review *review, const char *path)
{
    /* A git folder elsewhere can hold the workspace, so the innermost layer counts. */
    const struct review_layer *found = NULL;
    VEC_EACH (layer, &review->layers) {
        if (path_below(path, layer->real) && (!found || path_below(layer->real, found->real)))
            found = layer;
    }
    if (!found)
        return (struct inside){-1, -1};
    cleanup_inside struct inside top = {layer_open_folder(AT_FDCWD, found->upper),
                                        layer_open_folder(AT_FDCWD, found->real)};
    return inside_enter(&top, path_below(path, found->real));
}

void inside_close(struct inside *folder)
{
    close_fd(&folder->upper);
    close_fd(&folder->lower);
}

static int side_of(const struct inside *folder, const char *name)
{
    return inside_has_changed(folder, name) ? folder->upper : folder->lower;
}

mode_t inside_type(const struct inside *folder, const char *name)
{
    struct stat status;
    if (fstatat(side_of(folder, name), name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        layer_is_whiteout(&status))
        return 0;
    return status.st_mode & S_IFMT;
}

struct string_list inside_list(const struct inside *folder, struct arena *arena)
{
    cleanup_vec string_vec names = {0};
    layer_add_names(folder->upper, &names, arena);
    layer_add_names(folder->lower, &names, arena);
    layer_sort_names(&names);
    return (struct string_list){arena_copy(arena, names.items, names.count, sizeof *names.items),
                                names.count};
}

static int open_file(const struct inside *folder, const char *name, struct error *err)
{
    mode_t type = inside_type(folder, name);
    if (type && !S_ISREG(type)) {
        error_set(err, "%s is not a regular file", name);
        return -1;
    }
    errno = ENOENT;
    int fd = type ? layer_open_file(side_of(folder, name), name, &(struct stat){0}) : -1;
    if (fd < 0)
        error_set_errno(err, "cannot read %s", name);
    return fd;
}

bool inside_read(const struct inside *folder, const char *name, size_t limit, struct buffer *out,
                 struct error *err)
{
    cleanup_fd int fd = open_file(folder, name, err);
    return fd >= 0 && file_read_opened(fd, name, limit, out, err);
}

bool inside_copy(const struct inside *folder, const char *name, const char *to, struct error *err)
{
    cleanup_fd int from = open_file(folder, name, err);
    if (from < 0)
        return false;
    cleanup_fd int copy = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    off_t size = lseek(from, 0, SEEK_END);
    return (copy >= 0 && size >= 0 && layer_copy_bytes(from, copy, size)) ||
           fail_errno(err, "cannot copy %s", name);
}

bool real_has_changed(const struct review *review, const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return false;
    return status.st_ctim.tv_sec != review->began.tv_sec
               ? status.st_ctim.tv_sec > review->began.tv_sec
               : status.st_ctim.tv_nsec >= review->began.tv_nsec;
}
