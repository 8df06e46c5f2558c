#include "broker/git/files.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "broker/probe.h"
#include "common/file.h"
#include "shell-shim/process/inspect.h"

enum {
    MAX_REMOVAL_DEPTH = 100
};

/* Gives the owner full access if the folder's mode has all of `needed`. */
static int open_folder_at(int parent, const char *path, mode_t needed)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    int folder = (int)syscall(SYS_openat2, parent, path, &how, sizeof how);
    struct stat status;
    if (folder >= 0 && fstat(folder, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU &&
        (status.st_mode & needed) == needed) /* if a failure matters, the next operation fails */
        chmod(own_fd_path(folder).text, status.st_mode | S_IRWXU);
    return folder;
}

static DIR *list_folder_at(int parent, const char *path, mode_t needed)
{
    cleanup_fd int folder = open_folder_at(parent, path, needed);
    cleanup_fd int readable = folder < 0 ? -1 : openat(folder, ".", O_RDONLY | O_CLOEXEC);
    DIR *listing = readable < 0 ? NULL : fdopendir(readable);
    if (listing)
        take_fd(&readable);
    return listing;
}

int git_open_folder(const char *path, struct error *err)
{
    int folder = open_folder_at(AT_FDCWD, path, S_IXUSR);
    if (folder < 0)
        error_set_errno(err, "cannot open the folder %s", path);
    return folder;
}

DIR *git_list_folder(const char *path, struct error *err)
{
    DIR *listing = list_folder_at(AT_FDCWD, path, S_IXUSR);
    if (!listing) {
        error_set_errno(err, "cannot list %s", path);
        probe_failed(err->code, path);
    }
    return listing;
}

int git_open_plain(int folder, const char *name, int flags, size_t limit, struct buffer *out,
                   struct error *err)
{
    cleanup_fd int fd = openat(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        error_set_errno(err, "cannot open it");
    else if (!S_ISREG(status.st_mode) || status.st_nlink > 1)
        error_set(err, "it is not a regular file with one name");
    else if (fd_read_all(fd, limit, out, err))
        return take_fd(&fd);
    return -1;
}

static int open_parent(const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    return git_open_folder(path_parent(&arena, path), err);
}

/* The fallback is random, so that the agent cannot take every name in advance. */
static const char *unused_name(struct arena *arena, const char *path)
{
    const char *plain = arena_printf(arena, "%s.disarmed", path);
    struct stat status;
    uint64_t number;
    if (lstat(plain, &status) < 0 || getrandom(&number, sizeof number, 0) < 0)
        return plain;
    return arena_printf(arena, "%s-%012llx", plain, (unsigned long long)(number >> 16));
}

const char *git_set_aside(struct arena *arena, const char *path, struct error *err)
{
    cleanup_fd int folder = open_parent(path, err);
    if (folder < 0)
        return NULL;
    const char *aside = unused_name(arena, path);
    if (renameat(folder, path_name(path), folder, path_name(aside)) == 0)
        return aside;
    error_set_errno(err, "cannot rename %s", path);
    return NULL;
}

const char *git_keep_beside(struct arena *arena, const char *path, struct span text,
                            struct error *err)
{
    const char *beside = unused_name(arena, path);
    return git_create_file(beside, text, err) ? beside : NULL;
}

bool git_create_file(const char *path, struct span text, struct error *err)
{
    cleanup_fd int folder = open_parent(path, err);
    return folder >= 0 && file_write(folder, path_name(path), O_CREAT | O_EXCL, 0666, text, err);
}

static void remove_below(int parent, const char *name, int depth)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT || depth == MAX_REMOVAL_DEPTH)
        return;
    cleanup_dir DIR *folder = list_folder_at(parent, name, 0);
    for (const struct dirent *entry; folder && (entry = next_entry(folder));)
        remove_below(dirfd(folder), entry->d_name, depth + 1);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void git_remove_tree(int parent, const char *name)
{
    remove_below(parent, name, 0);
}
