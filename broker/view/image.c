#include "broker/view/image.h"

#include <grp.h>
#include <pwd.h>

#include "broker/probe.h"
#include "broker/view/graft.h"
#include "common/file.h"
#include "common/path.h"

#define CONTAINER_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
    MAX_TEXT_BYTES = 1 << 20
};

/* A place in `folder` that a sandbox writes or must not see, or NULL. */
static const char *exposed_within(const struct view *view, const char *folder)
{
    VEC_EACH (mount, &view->plan.mounts) {
        if (mount->kind == MOUNT_WRITE && path_below(mount->source, folder))
            return mount->source;
    }
    VEC_EACH (place, &view->plan.written_elsewhere) {
        if (path_below(*place, folder))
            return *place;
    }
    if (path_below(view->workspace->state_root, folder))
        return view->workspace->state_root;
    return path_below(view->workspace->home, folder) ? view->workspace->home : NULL;
}

/* A guard would not do, since an earlier session may have had none. */
static bool check_source(const struct view *view, const char *source, struct error *err)
{
    struct path_walk walk = {0};
    if (!path_resolve(&walk, "/", source, err))
        return false;
    if (view_can_alter(view, source) || path_below(walk.resolved, view->workspace->state_root))
        return fail(err, "a sandbox can write it, and so could pass off its own programs as "
                         "installed ones. Move it out of the workspace, files.write and Weir's "
                         "state");
    const char *inner = exposed_within(view, walk.resolved);
    return !inner || fail(err,
                          "it contains %s. Name a folder that holds neither home, Weir's state nor "
                          "anything that a sandbox writes",
                          inner);
}

bool image_begin(struct view *view, const char *named, struct error *err)
{
    view->image = root_image_find(named, view->arena, err);
    return (view->image && check_source(view, view->image->source, err) &&
            root_image_open(view->image, view->workspace, view->arena, err)) ||
           fail_within(err, "cannot use the image %s", named);
}

void image_replace(struct view *view, enum mount_kind kind, const char *path, const char *source)
{
    const char *folder =
        root_image_resolve(view->image, path_parent(view->arena, path), NULL, view->arena);
    if (view_shows(view, path))
        return;
    if (folder)
        path = path_absolute(view->arena, folder, path_name(path));
    if (!plan_mount_of(&view->plan, path))
        view_add(view, kind, path, source);
}

const char *image_text(const struct view *view, const char *path)
{
    struct stat status;
    const char *file = root_image_resolve(view->image, path, &status, view->arena);
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    /* A link must not make root copy out what the sandbox could not read itself. */
    if (!file || !(status.st_mode & S_IROTH) ||
        !file_read(AT_FDCWD, arena_printf(view->arena, "%s%s", view->image->root, file),
                   MAX_TEXT_BYTES, &text, &ignored))
        return "";
    return arena_span(view->arena, buffer_span(&text));
}

bool image_guard_cache(struct view *view, struct error *err)
{
    const char *cache = root_image_cache(view->workspace, view->arena);
    struct stat status;
    return probe_lstat(cache, &status) < 0 || !S_ISLNK(status.st_mode) ||
           view_guard(view, GUARD_HIDE, cache, NULL, err);
}

const char *image_search_path(const struct view *view)
{
    const char *search = CONTAINER_PATH;
    VEC_EACH (entry, &view->image->env) {
        if (starts_with(*entry, "PATH="))
            search = *entry + strlen("PATH=");
    }
    return search;
}

const char *image_shell(const struct view *view)
{
    return root_image_resolve(view->image, "/bin/bash", NULL, view->arena) ? "/bin/bash"
                                                                           : "/bin/sh";
}

/* Lookups by name and by number both take the first line that matches. */
static void put_first(struct view *view, const char *path, const char *line)
{
    image_replace(view, MOUNT_FILE, path,
                  arena_printf(view->arena, "%s\n%s", line, image_text(view, path)));
}

static void add_account(struct view *view)
{
    const struct passwd *user = getpwuid(geteuid());
    put_first(view, "/etc/passwd",
              arena_printf(view->arena, "%s:x:%u:%u::%s:%s", user ? user->pw_name : "user",
                           geteuid(), getegid(), view->workspace->home, image_shell(view)));
    const struct group *group = getgrgid(getegid());
    put_first(view, "/etc/group",
              arena_printf(view->arena, "%s:x:%u:", group ? group->gr_name : "user", getegid()));
}

/* The host's link on the way to a grant, such as /bin or /lib, must not hide the image's folder. */
static void drop_host_links(struct view *view)
{
    for (size_t i = view->plan.mounts.count; i-- > 0;) {
        struct plan_mount *mount = &view->plan.mounts.items[i];
        struct stat status;
        if (mount->kind == MOUNT_LINK && !string_equal(mount->path, "/var/run") &&
            !plan_mount_of(&view->plan, mount->path) &&
            root_image_resolve(view->image, mount->path, &status, view->arena) &&
            S_ISDIR(status.st_mode))
            vec_remove(&view->plan.mounts, mount);
    }
}

/* Home is private, but images install tools in theirs: /root/.cargo for /root/.cargo/bin. */
static bool graft_tools_in_home(struct view *view, struct error *err)
{
    const char *home = view->workspace->home;
    cleanup_vec VEC(const char *) done = {0};
    vec_push(&done, NULL);
    for (char *rest = arena_string(view->arena, image_search_path(view)); rest;) {
        const char *name = path_below(path_absolute(view->arena, "/", strsep(&rest, ":")), home);
        if (!name || !*name)
            continue;
        const char *tool =
            arena_printf(view->arena, "%s/%.*s", home, (int)strcspn(name, "/"), name);
        if (string_is_among(tool, done.items) || view_shows(view, tool))
            continue;
        done.items[done.count - 1] = tool;
        vec_push(&done, NULL);
        if (!graft_image(view, tool, err))
            return false;
    }
    return true;
}

bool image_finish(struct view *view, struct error *err)
{
    drop_host_links(view);
    add_account(view);
    view_finish_mounts(view);
    if (!graft_image(view, "/", err) || !graft_tools_in_home(view, err))
        return fail_within(err, "cannot use the image %s", view->image->source);
    view_finish_mounts(view);
    return true;
}
