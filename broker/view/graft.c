#include "broker/view/graft.h"

#include "common/file.h"
#include "common/path.h"

/* Starts and execs take time for each. */
enum {
    MAX_MOUNTS = 4096
};

static const char *const kernel_folders[] = {"/proc", "/dev", "/sys", NULL};

struct graft {
    struct view *view;
    const struct root_image *image;
    size_t own_count; /* the first so many of the plan's mounts are the view's own */
};

static const char *on_host(const struct graft *graft, const char *path)
{
    return arena_printf(graft->view->arena, "%s%s", graft->image->root, path);
}

/* Whether it is a file or link that can lie over one of the image's. */
static bool can_cover(const struct graft *graft, const struct plan_mount *own)
{
    const struct view *view = graft->view;
    if (own->kind != MOUNT_FILE && own->kind != MOUNT_LINK)
        return false;
    const char *folder = path_parent(view->arena, own->path);
    const char *resolved = root_image_resolve(graft->image, folder, NULL, view->arena);
    struct stat status;
    return resolved && string_equal(resolved, folder) &&
           lstat(on_host(graft, own->path), &status) == 0 && !S_ISDIR(status.st_mode);
}

enum fit {
    FIT_WHOLE,
    FIT_IN_PARTS,
    FIT_TAKEN,
};

static enum fit fit_of(const struct graft *graft, const char *path)
{
    enum fit fit = FIT_WHOLE;
    for (size_t i = 0; i < graft->own_count; i++) {
        const struct plan_mount *own = &graft->view->plan.mounts.items[i];
        const char *rest = path_below(own->path, path);
        if (rest && !*rest)
            return FIT_TAKEN;
        if (rest && fit == FIT_WHOLE && !can_cover(graft, own))
            fit = FIT_IN_PARTS;
    }
    return fit;
}

/* Turns the view's own files and links in `folder` into covers. */
static void cover_within(struct graft *graft, const char *folder)
{
    struct plan *plan = &graft->view->plan;
    for (size_t i = graft->own_count; i-- > 0;) {
        struct plan_mount *own = &plan->mounts.items[i];
        if (!path_below(own->path, folder))
            continue;
        vec_push(&plan->guards,
                 (struct plan_guard){own->kind == MOUNT_FILE ? GUARD_COVER_TEXT : GUARD_COVER_LINK,
                                     own->path, own->source});
        memmove(own, own + 1, (--plan->mounts.count - i) * sizeof *own);
        graft->own_count--;
    }
}

static bool add_whole(struct graft *graft, const char *path, const char *in_image,
                      struct error *err)
{
    struct view *view = graft->view;
    const char *source = on_host(graft, in_image);
    char link[PATH_MAX];
    struct stat status;
    if (lstat(source, &status) < 0)
        return errno == ENOENT || errno == EACCES || fail_errno(err, "cannot use %s", source);
    if (!string_equal(path, in_image)) {
        view_add(view, MOUNT_LINK, path, in_image);
    } else if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) {
        cover_within(graft, path);
        view_add(view, MOUNT_READ, path, source);
    } else if (S_ISLNK(status.st_mode)) {
        ssize_t size = readlink(source, link, sizeof link);
        if (size < 0)
            return fail_errno(err, "cannot use %s", source);
        view_add(view, MOUNT_LINK, path, arena_span(view->arena, (struct span){link, size}));
    }
    return view->plan.mounts.count <= MAX_MOUNTS ||
           fail(err,
                "showing the image's %s beside the sandbox's own files there takes more than the "
                "limit of %d mounts; keep the workspace and what is granted out of that folder",
                path_parent(view->arena, path), MAX_MOUNTS);
}

static bool add_entry(struct graft *graft, const char *path, const char *in_image,
                      struct error *err);

/* If the image has a link there, the folder that takes its place has links to the same entries. */
static bool add_parts(struct graft *graft, const char *path, const char *in_image,
                      struct error *err)
{
    struct view *view = graft->view;
    struct stat status;
    const char *folder = root_image_resolve(graft->image, in_image, &status, view->arena);
    /* Root sees only what any user may of a root directory. */
    if (!folder || !S_ISDIR(status.st_mode) ||
        (geteuid() == 0 && !graft->image->is_unpacked && path[1] && !(status.st_mode & S_IXOTH)))
        return true;
    cleanup_dir DIR *dir = opendir(on_host(graft, folder));
    if (!dir)
        return (errno == EACCES && path[1]) || fail_errno(err, "cannot list its %s", folder);
    for (const struct dirent *entry; (entry = next_entry(dir));) {
        if (!add_entry(graft, path_absolute(view->arena, path, entry->d_name),
                       path_absolute(view->arena, folder, entry->d_name), err))
            return false;
    }
    return true;
}

static bool add_entry(struct graft *graft, const char *path, const char *in_image,
                      struct error *err)
{
    enum fit fit = fit_of(graft, path);
    if (fit == FIT_TAKEN || string_is_among(path, kernel_folders))
        return true;
    return fit == FIT_WHOLE ? add_whole(graft, path, in_image, err)
                            : add_parts(graft, path, in_image, err);
}

bool graft_image(struct view *view, const char *path, struct error *err)
{
    struct graft graft = {view, view->image, view->plan.mounts.count};
    const char *folder =
        root_image_resolve(view->image, path_parent(view->arena, path), NULL, view->arena);
    return !folder ||
           add_entry(&graft, path, path_absolute(view->arena, folder, path_name(path)), err);
}

/* A link is made anew, in a microVM's guest too, where no cover would lie over it. */
static void replace_covers(struct view *view, const char *folder)
{
    for (size_t i = view->plan.guards.count; i-- > 0;) {
        struct plan_guard *guard = &view->plan.guards.items[i];
        if (guard->kind > GUARD_COVER_LINK ||
            !string_equal(path_parent(view->arena, guard->path), folder))
            continue;
        view_add(view, guard->kind == GUARD_COVER_TEXT ? MOUNT_FILE : MOUNT_LINK, guard->path,
                 guard->target);
        vec_remove(&view->plan.guards, guard);
    }
}

bool graft_settings(struct view *view, struct error *err)
{
    static const struct root_image host = {.root = ""};
    const struct plan_mount *whole = plan_mount_of(&view->plan, SYSTEM_SETTINGS);
    if (!view->adds_settings || !whole || whole->kind != MOUNT_READ)
        return true;
    VEC_EACH (mount, &view->plan.mounts) {
        if (mount == whole)
            mount->kind = MOUNT_FOLDER;
    }
    replace_covers(view, SYSTEM_SETTINGS);
    struct graft graft = {view, &host, view->plan.mounts.count};
    return add_parts(&graft, SYSTEM_SETTINGS, SYSTEM_SETTINGS, err) ||
           fail_within(err, "cannot add to " SYSTEM_SETTINGS);
}
