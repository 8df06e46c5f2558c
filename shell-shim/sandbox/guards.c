#include "shell-shim/sandbox/guards.h"

#include <stdio.h>
#include <time.h>

#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/sandbox/mount.h"

#define FILE_MASK "file"
#define FOLDER_MASK "folder"
#define MIRROR "mirror"

/* What a guard puts over its entry has this name backstage. */
struct stand_in {
    char name[32];
};

static struct stand_in stand_in_for(const struct guards *guards, const struct plan_guard *guard)
{
    struct stand_in stand_in;
    snprintf(stand_in.name, sizeof stand_in.name, "guard%td", guard - guards->plan->guards.items);
    return stand_in;
}

static bool create_stand_in(const struct guards *guards, const struct plan_guard *guard,
                            struct error *err)
{
    if (guard->kind == GUARD_COVER_TEXT)
        return file_write(guards->backstage, stand_in_for(guards, guard).name, O_CREAT | O_EXCL,
                          0644, span_of(guard->target), err) ||
               fail_within(err, "cannot give the sandbox %s", guard->path);
    return (guard->kind != GUARD_REDIRECT && guard->kind != GUARD_COVER_LINK) ||
           symlinkat(guard->target, guards->backstage, stand_in_for(guards, guard).name) == 0 ||
           fail_errno(err, "cannot create the link for %s", guard->path);
}

static bool is_cover(const struct plan_guard *guard)
{
    return guard->kind <= GUARD_COVER_LINK;
}

bool guards_make_masks(int backstage, struct error *err)
{
    return (mknodat(backstage, FILE_MASK, S_IFREG, 0) == 0 &&
            mkdirat(backstage, FOLDER_MASK, 0) == 0 && mkdirat(backstage, MIRROR, 0700) == 0) ||
           fail_errno(err, "cannot create the masks");
}

bool guards_prepare(struct guards *guards, const struct plan *plan, int root, int backstage,
                    struct error *err)
{
    *guards = (struct guards){.plan = plan, .root = root, .backstage = backstage};
    guards->watches = reallocate(NULL, plan->guards.count, sizeof(int));
    memset(guards->watches, -1, plan->guards.count * sizeof(int));

    VEC_EACH (guard, &plan->guards) {
        if (!create_stand_in(guards, guard, err))
            return false;
    }
    guards->mirror = mount_copy(root, "", 0);
    return (guards->mirror >= 0 && mount_attach(guards->mirror, backstage, MIRROR)) ||
           fail_errno(err, "cannot mirror the sandbox's files");
}

bool guards_mask(int backstage, int dir, const char *name, bool is_folder)
{
    return mount_bind(backstage, is_folder ? FOLDER_MASK : FILE_MASK, dir, name, MOUNT_ATTR_RDONLY);
}

static bool is_gone(int code)
{
    return code == ENOENT || code == ENOTDIR;
}

/* What the host wrote there would land where the link leads, unguarded. A start follows links. */
static bool fail_on_link(const char *path, struct error *err)
{
    return fail(err,
                "cannot go on protecting %s: a link has appeared at it or on the way to it. "
                "Remove the link unless it is yours, and start again",
                path);
}

static bool set_aside(int dir, const struct plan_guard *guard, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *name = path_name(guard->path);
    const char *aside = arena_printf(&arena, "%s.refused-%lld", name, (long long)time(NULL));
    if (renameat(dir, name, dir, aside) < 0 && unlinkat(dir, name, 0) < 0)
        return fail_errno(err, "%s must not exist. Remove it before you use that folder",
                          guard->path);
    return fail(err, "%s appeared, which programs on the host would obey. It is now named %s",
                guard->path, aside);
}

/* `dir` holds the entry, in the mirror for a pin. The kernel lets no entry be renamed or removed
 * that has a mount on it anywhere in the namespace. A pin in the sandbox's own view would do that
 * too, but would make moving a file into or out of the folder fail with EXDEV. */
static bool apply_guard(const struct guards *guards, const struct plan_guard *guard, int dir,
                        struct error *err)
{
    const char *name = path_name(guard->path);
    struct statx status;
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) < 0)
        return is_gone(errno) || fail_errno(err, "cannot protect %s", guard->path);
    bool is_mount = status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    if (is_mount && (guards->applied || guard->kind == GUARD_PIN))
        return true;

    if (S_ISLNK(status.stx_mode) && guard->kind != GUARD_PIN && guard->kind != GUARD_ABSENT &&
        !is_cover(guard) && guards->applied)
        return fail_on_link(guard->path, err);

    bool done = false;
    switch (guard->kind) {
    case GUARD_PIN:
        done = mount_bind(dir, name, dir, name, 0);
        break;
    case GUARD_READ_ONLY:
        done = mount_bind(dir, name, dir, name, MOUNT_ATTR_RDONLY);
        break;
    case GUARD_HIDE:
        done = guards_mask(guards->backstage, dir, name, S_ISDIR(status.stx_mode));
        break;
    case GUARD_COVER_TEXT:
    case GUARD_COVER_LINK:
    case GUARD_REDIRECT:
        done = mount_bind(guards->backstage, stand_in_for(guards, guard).name, dir, name, 0);
        break;
    case GUARD_ABSENT:
        return set_aside(dir, guard, err);
    }
    if (done || is_gone(errno))
        return true;
    error_set_errno(err, "cannot protect %s", guard->path);
    if (err->code == ENOSPC)
        error_append(err, ". Each hidden file takes a mount, and the kernel allows no more; "
                          "hide their folder instead");
    return false;
}

/* dnotify, because closing an inotify descriptor would add milliseconds to every session. */
static bool watch_folder(int *watch, int dir)
{
    struct stat watched, current;
    if (*watch >= 0 && fstat(*watch, &watched) == 0 && fstat(dir, &current) == 0 &&
        same_file(&watched, &current))
        return true;
    close_fd(watch);
    *watch = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*watch < 0)
        return is_gone(errno);
    return fcntl(*watch, F_NOTIFY, DN_CREATE | DN_RENAME | DN_MULTISHOT) == 0;
}

/* If the folder is missing, this watches the nearest above it, and fails. Sets errno. */
static int open_and_watch(const struct guards *guards, const char *folder, int *watch)
{
    cleanup_fd int dir = open_without_links(guards->root, folder);
    if (!mount_is_host(plan_mount_of(guards->plan, folder)))
        return take_fd(&dir);
    if (dir < 0 && is_gone(errno)) {
        cleanup_arena struct arena arena = {0};
        cleanup_fd int above = open_and_watch(guards, path_parent(&arena, folder), watch);
        dir = above < 0 ? -1 : open_without_links(above, path_name(folder));
    }
    return dir >= 0 && watch_folder(watch, dir) ? take_fd(&dir) : -1;
}

static bool are_all_covers(const struct guards *guards, size_t first, size_t end)
{
    while (first < end && is_cover(&guards->plan->guards.items[first]))
        first++;
    return first == end;
}

static bool apply_in_folder(struct guards *guards, const char *folder, size_t first, size_t end,
                            struct error *err)
{
    cleanup_fd int dir = open_and_watch(guards, folder, &guards->watches[first]);
    if (dir < 0 && are_all_covers(guards, first, end) &&
        (dir = open_without_links(guards->root, folder)) < 0 && !is_fault(errno))
        return true;
    if (dir < 0 && errno == ELOOP)
        return fail_on_link(guards->plan->guards.items[first].path, err);
    if (dir < 0 && errno == EINVAL)
        return fail(err,
                    "cannot protect the files in %s: this machine has no dnotify. It needs a "
                    "kernel with CONFIG_DNOTIFY, and the sysctl fs.dir-notify-enable=1",
                    folder);
    if (dir < 0)
        return is_gone(errno) || fail_errno(err, "cannot protect the files in %s", folder);

    cleanup_fd int mirrored = -1;
    for (size_t i = first; i < end; i++) {
        const struct plan_guard *guard = &guards->plan->guards.items[i];
        bool pin = guard->kind == GUARD_PIN;
        if (pin && mirrored < 0 && (mirrored = open_without_links(guards->mirror, folder)) < 0)
            return is_gone(errno) || fail_errno(err, "cannot protect %s", guard->path);
        if (!apply_guard(guards, guard, pin ? mirrored : dir, err) &&
            !(is_cover(guard) && guards->applied))
            return false;
    }
    return true;
}

bool guards_apply(struct guards *guards, struct error *err)
{
    const struct plan_guard *all = guards->plan->guards.items;
    size_t count = guards->plan->guards.count;
    cleanup_arena struct arena arena = {0};
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && span_equal(path_folder(all[first].path), path_folder(all[end].path)))
            end++;
        if (!apply_in_folder(guards, path_parent(&arena, all[first].path), first, end, err))
            return false;
    }
    guards->applied = true;
    return true;
}

static bool sweep_one(const struct plan *plan, const struct plan_guard *guard, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct plan_mount *mount = plan_mount_of(plan, guard->path);
    if (!mount_is_host(mount))
        return true;
    const char *path = path_absolute(&arena, mount->source, path_below(guard->path, mount->path));
    cleanup_fd int dir = open_without_links(AT_FDCWD, path_parent(&arena, path));
    if (dir < 0 && errno == ELOOP)
        return fail_on_link(guard->path, err);
    if (dir < 0 || fstatat(dir, path_name(path), &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0)
        return is_gone(errno) || fail_errno(err, "cannot protect %s", guard->path);
    return set_aside(dir, guard, err);
}

void guards_sweep(const struct plan *plan, const struct error *failure)
{
    VEC_EACH (guard, &plan->guards) {
        struct error err;
        if (guard->kind == GUARD_ABSENT && !sweep_one(plan, guard, &err) &&
            !string_equal(err.message, failure->message))
            report("%s", err.message);
    }
}
