#include "broker/view/view.h"

#include <fnmatch.h>

#include "broker/history/seal/seal_key.h"
#include "broker/probe.h"
#include "broker/session/registry.h"
#include "common/file.h"
#include "common/path.h"

void view_add(struct view *view, enum mount_kind kind, const char *path, const char *source)
{
    vec_push(&view->plan.mounts, (struct plan_mount){kind, arena_string(view->arena, path),
                                                     arena_string(view->arena, source), -1});
}

void view_add_setting(struct view *view, const char *path, const char *text)
{
    view_add(view, MOUNT_FILE, path, text);
    view->adds_settings = true;
}

/* The mount through which the sandbox sees the host's own file at `path`, or NULL. */
static const struct plan_mount *showing(const struct view *view, const char *path)
{
    const struct plan_mount *mount = plan_mount_of(&view->plan, path);
    return mount_is_host(mount) && string_equal(mount->source, mount->path) ? mount : NULL;
}

bool view_shows(const struct view *view, const char *path)
{
    return showing(view, path);
}

const char *view_image_path(const struct view *view, const char *path)
{
    const char *rest =
        view->image && view->image->root ? path_below(path, view->image->root) : NULL;
    return rest && *rest ? rest - 1 : NULL;
}

/* The outermost of the host's folders around `path` that sessions write, or NULL. A read-only mount
 * inside one does not count, since an earlier session may have had none. */
static const char *writable_around(const struct view *view, const char *path)
{
    const char *outermost = plan_written_elsewhere(&view->plan, path);
    VEC_EACH (mount, &view->plan.mounts) {
        if (mount->kind == MOUNT_WRITE && path_below(path, mount->source) &&
            (!outermost || path_below(outermost, mount->source)))
            outermost = mount->source;
    }
    return outermost;
}

static bool is_replaceable(const struct view *view, const char *entry)
{
    const char *around = writable_around(view, entry);
    return around && !string_equal(around, entry);
}

/* The entries that a path leads through. */
struct route {
    struct arena *arena;
    VEC(struct path_step) steps;
    struct path_walk walk;
};

static void route_free(struct route *route)
{
    free(route->steps.items);
}

static void keep_step(const struct path_step *step, void *context)
{
    struct route *route = context;
    const char *link = step->link ? arena_string(route->arena, step->link) : NULL;
    vec_push(&route->steps,
             (struct path_step){arena_string(route->arena, step->entry), link, step->last});
}

static bool find_route(struct route *route, const char *path, struct error *err)
{
    route->walk.visit = keep_step;
    route->walk.context = route;
    return path_resolve(&route->walk, "/", path, err);
}

bool view_can_alter(const struct view *view, const char *path)
{
    cleanup_arena struct arena scratch = {0};
    CLEANUP(route_free) struct route route = {&scratch};
    struct error ignored;
    if (!find_route(&route, path, &ignored))
        return true;
    VEC_EACH (step, &route.steps) {
        if (writable_around(view, step->entry))
            return true;
    }
    return false;
}

const char *view_safe_path(const struct view *view, const char *search)
{
    cleanup_buffer struct buffer kept = {0};
    for (char *rest = arena_string(view->arena, search); rest;) {
        const char *folder = strsep(&rest, ":");
        if (folder[0] == '/' && !view_can_alter(view, folder))
            buffer_printf(&kept, "%s%s", kept.size ? ":" : "", folder);
    }
    return kept.size ? arena_string(view->arena, kept.data) : DEFAULT_PATH;
}

/* A session with another XDG_STATE_HOME is known by the shape of its path. */
static bool is_of_sessions(const struct view *view, const char *path)
{
    const char *in_state = path_below(path, view->workspace->state_root);
    return (in_state && path_below(in_state, REGISTRY_FOLDER)) ||
           fnmatch("*/weir/" REGISTRY_FOLDER "/*/" REGISTRY_SOCKET, path, 0) == 0;
}

static bool check_grant(const struct view *view, enum mount_kind kind, const struct route *route,
                        struct error *err)
{
    const char *path = route->walk.resolved;
    VEC_EACH (step, &route->steps) {
        if (step->link && is_replaceable(view, step->entry) &&
            !path_below(path, writable_around(view, step->entry)))
            return fail(err, "the link %s could have been made from a sandbox; name %s itself",
                        step->entry, path);
    }
    if (!path[1] || path_below(path, "/proc") || string_equal(path, "/dev"))
        return fail(err, "the sandbox has a %s of its own; name the folders that it needs", path);
    if (is_of_sessions(view, path))
        return fail(err, "%s would let the sandbox control sessions and approve its own requests",
                    path);
    const char *in_state = path_below(path, view->workspace->state_root);
    if (in_state && path_below(in_state, KEYS_FOLDER))
        return fail(err, "%s would let the sandbox forge the history's seals", path);
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(err, "%s", path);
    if (kind == MOUNT_SOCKET && !S_ISSOCK(status.st_mode))
        return fail(err, "%s is not a socket", path);
    if (kind != MOUNT_SOCKET && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail(err, "%s is neither a file nor a folder%s", path,
                    S_ISSOCK(status.st_mode) ? "; grant a socket with files.sockets" : "");
    return true;
}

bool view_grant(struct view *view, enum mount_kind kind, const char *path, struct error *err)
{
    cleanup_arena struct arena scratch = {0};
    CLEANUP(route_free) struct route route = {&scratch};
    if (!find_route(&route, path, err) || !check_grant(view, kind, &route, err))
        return false;
    VEC_EACH (step, &route.steps) {
        if (step->link)
            view_add(view, MOUNT_LINK, step->entry, step->link);
    }
    const struct plan_mount *present = showing(view, route.walk.resolved);
    if (!present || present->kind != kind)
        view_add(view, kind, route.walk.resolved, route.walk.resolved);
    return true;
}

static void add_guard(struct view *view, enum guard_kind kind, const char *path, const char *target)
{
    vec_push(&view->plan.guards,
             (struct plan_guard){kind, arena_string(view->arena, path),
                                 target ? arena_string(view->arena, target) : NULL});
}

bool view_guard(struct view *view, enum guard_kind kind, const char *path, const char *target,
                struct error *err)
{
    cleanup_arena struct arena scratch = {0};
    CLEANUP(route_free) struct route route = {&scratch};
    if (!find_route(&route, path, err))
        return fail_within(err, "cannot protect %s", path);

    /* A link where nothing may be is as bad as a file. */
    const char *guarded = route.walk.resolved;
    VEC_EACH (step, &route.steps) {
        if (kind == GUARD_ABSENT && step->last) {
            guarded = step->entry;
            break;
        }
        if (!string_equal(step->entry, guarded) && is_replaceable(view, step->entry) &&
            showing(view, step->entry))
            add_guard(view, GUARD_PIN, step->entry, NULL);
    }
    const struct plan_mount *mount = showing(view, guarded);
    if (mount && (kind == GUARD_HIDE || kind == GUARD_REDIRECT || mount->kind == MOUNT_WRITE))
        add_guard(view, kind, guarded, target);
    const char *in_image = kind == GUARD_HIDE ? view_image_path(view, guarded) : NULL;
    if (in_image)
        add_guard(view, kind, in_image, target);
    return true;
}

void view_cover(struct view *view, enum guard_kind kind, const char *path, const char *target)
{
    if (showing(view, path))
        add_guard(view, kind, path, target);
}

static int compare_mounts(const void *first, const void *second)
{
    const struct plan_mount *a = first, *b = second;
    int order = strcmp(a->path, b->path);
    return order ? order : b->tree - a->tree;
}

/* Of several at one place, a mount beats a link or file, and a later one beats an earlier. */
static void sort_mounts(struct plan *plan)
{
    VEC_EACH (mount, &plan->mounts)
        mount->tree = mount - plan->mounts.items + (mount->kind <= MOUNT_PRIVATE ? 1 << 24 : 0);
    qsort(plan->mounts.items, plan->mounts.count, sizeof *plan->mounts.items, compare_mounts);
    size_t kept = 0;
    VEC_EACH (mount, &plan->mounts) {
        mount->tree = -1;
        if (kept == 0 || !string_equal(mount->path, plan->mounts.items[kept - 1].path))
            plan->mounts.items[kept++] = *mount;
    }
    plan->mounts.count = kept;
}

/* Nothing may be created in the host's own folders. What is there already serves instead. */
static void drop_creations_on_host(struct view *view)
{
    for (size_t i = view->plan.mounts.count; i-- > 0;) {
        struct plan_mount *mount = &view->plan.mounts.items[i];
        if (mount_is_host(mount) && string_equal(mount->source, mount->path))
            continue;
        cleanup_arena struct arena scratch = {0};
        if (!showing(view, path_parent(&scratch, mount->path)) ||
            (mount->kind <= MOUNT_PRIVATE && probe_access(mount->path, F_OK) == 0))
            continue;
        memmove(mount, mount + 1, (--view->plan.mounts.count - i) * sizeof *mount);
    }
}

/* If a folder above a mount could be renamed, something else could take the mount's path. */
static void pin_mounts(struct view *view)
{
    cleanup_arena struct arena scratch = {0};
    VEC_EACH (mount, &view->plan.mounts) {
        if (mount->kind > MOUNT_PRIVATE)
            continue;
        for (const char *folder = path_parent(&scratch, mount->path); folder[1];
             folder = path_parent(&scratch, folder)) {
            const struct plan_mount *around = plan_mount_of(&view->plan, folder);
            if (mount_is_writable(around) && !string_equal(around->path, folder))
                add_guard(view, GUARD_PIN, folder, NULL);
        }
    }
}

static int compare_guards(const void *first, const void *second)
{
    const struct plan_guard *a = first, *b = second;
    int order = span_compare(path_folder(a->path), path_folder(b->path));
    if (order == 0)
        order = strcmp(path_name(a->path), path_name(b->path));
    return order ? order : (int)b->kind - (int)a->kind;
}

/* Of several on one entry the strongest is enough. */
void view_finish_guards(struct view *view)
{
    struct plan *plan = &view->plan;
    pin_mounts(view);
    if (plan->guards.count == 0)
        return;
    qsort(plan->guards.items, plan->guards.count, sizeof *plan->guards.items, compare_guards);
    size_t kept = 0;
    VEC_EACH (guard, &plan->guards) {
        if (kept == 0 || !string_equal(guard->path, plan->guards.items[kept - 1].path))
            plan->guards.items[kept++] = *guard;
    }
    plan->guards.count = kept;
}

void view_finish_mounts(struct view *view)
{
    sort_mounts(&view->plan);
    drop_creations_on_host(view);
}

void view_free(struct view *view)
{
    plan_free(&view->plan);
    if (view->image)
        root_image_close(view->image);
}
