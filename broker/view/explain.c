#include "broker/view/explain.h"

#include <linux/binfmts.h>

#include "broker/view/private_files.h"
#include "common/file.h"
#include "common/path.h"

#define SAY(lacking, ...)                               \
    (struct explanation)                                \
    {                                                   \
        lacking, arena_printf(view->arena, __VA_ARGS__) \
    }

struct route {
    const struct view *view;
    const char *missing_link; /* the first on the way that the sandbox lacks, or NULL */
};

static const struct plan_mount *planned_at(const struct plan *plan, const char *path)
{
    VEC_EACH (mount, &plan->mounts) {
        if (string_equal(mount->path, path))
            return mount;
    }
    return NULL;
}

static void check_link(const struct path_step *step, void *context)
{
    struct route *route = context;
    const struct view *view = route->view;
    if (step->link && !route->missing_link && !view_shows(view, step->entry) &&
        !planned_at(&view->plan, step->entry))
        route->missing_link = arena_string(view->arena, step->entry);
}

/* The strongest that bears on what is at `path`. */
static const struct plan_guard *guard_over(const struct plan *plan, const char *path)
{
    const struct plan_guard *strongest = NULL;
    VEC_EACH (guard, &plan->guards) {
        if (guard->kind != GUARD_PIN && path_below(path, guard->path) &&
            (!strongest || guard->kind > strongest->kind))
            strongest = guard;
    }
    return strongest;
}

static struct explanation explain_guard(const struct view *view, const struct plan_guard *guard)
{
    switch (guard->kind) {
    case GUARD_HIDE:
        if (private_files_include(guard->path))
            return SAY(true,
                       "is hidden: not every user may read %s. Unless it holds a secret or matches "
                       "\"files.hide\", naming it in \"files.read\" shows it",
                       guard->path);
        return SAY(true,
                   "is hidden: %s matches \"files.hide\", or holds a secret or Weir's own state",
                   guard->path);
    case GUARD_ABSENT:
        return SAY(true, "must not be created, since programs on the host would obey it");
    case GUARD_READ_ONLY:
        return SAY(false, "is read-only whatever the settings, since Weir, git or a coding agent "
                          "obeys it on the host");
    default:
        return SAY(false, "is replaced by the session's own");
    }
}

static bool is_plain_device(const char *path)
{
    return string_is_among(path, (const char *[]){PLAIN_DEVICES, "/dev/tty", "/dev/ptmx", NULL});
}

static struct explanation explain_absence(const struct view *view, const struct config *config,
                                          const char *path, mode_t type)
{
    const struct plan_mount *around = plan_mount_of(&view->plan, path);
    if (is_plain_device(path) || path_below(path, "/proc") || !path[1])
        return SAY(false, "is the sandbox's own");
    if (S_ISCHR(type) || S_ISBLK(type) || S_ISFIFO(type))
        return SAY(true, "is not in the sandbox, and no setting grants a device or a named pipe");
    const char *why = !around || (config->image && around->kind == MOUNT_READ)
                          ? (config->image ? ", which has its image's system" : "")
                          : arena_printf(view->arena, ", which has its own %s", around->path);
    return SAY(true, "is not in the sandbox%s. Add it to %s in weir.json", why,
               S_ISSOCK(type) ? "\"files.sockets\"" : "\"files.read\" or \"files.write\"");
}

static struct explanation explain_resolved(const struct view *view, const struct config *config,
                                           const struct path_walk *walk)
{
    const char *path = walk->resolved;
    const struct plan_mount *mount = plan_mount_of(&view->plan, path);
    const struct plan_guard *guard = guard_over(&view->plan, path);
    struct stat status = {0};
    bool exists = stat(path, &status) == 0;
    if (guard)
        return explain_guard(view, guard);
    if (!exists && !mount_is_writable(mount))
        return SAY(true, "does not exist, and the sandbox cannot create it. For that, add an "
                         "existing folder above it to \"files.write\" in weir.json");
    if (!exists)
        return SAY(false, "does not exist. The sandbox can create it%s",
                   view_shows(view, path) ? "" : ", but in a folder of its own");
    if (!view_shows(view, path) || (S_ISSOCK(status.st_mode) && mount->kind != MOUNT_SOCKET))
        return explain_absence(view, config, path, status.st_mode);
    if (mount->kind == MOUNT_READ && mount->tree >= 0 && !(status.st_mode & S_IROTH))
        return SAY(true, "is closed: in system folders, root's sandbox reads only what any user "
                         "may. Add it to \"files.read\" in weir.json");
    if (mount->kind == MOUNT_READ)
        return SAY(false, "is read-only. To write there, add it to \"files.write\" in weir.json");
    return SAY(false, mount->kind == MOUNT_SOCKET ? "can be connected to" : "is writable");
}

static struct explanation explain_path(const struct view *view, const struct config *config,
                                       const char *path)
{
    struct route route = {view};
    struct path_walk walk = {check_link, &route};
    struct error err;
    if (!path_resolve(&walk, "/", path, &err))
        return SAY(true, "cannot be reached outside the sandbox either: %s", err.message);
    struct explanation found = explain_resolved(view, config, &walk);
    if (!found.is_lacking && route.missing_link)
        return SAY(true,
                   "leads through the link %s, which is not in the sandbox. Use %s, or add this "
                   "path to \"files.read\" or \"files.write\" in weir.json",
                   route.missing_link, walk.resolved);
    return string_equal(path, walk.resolved)
               ? found
               : SAY(found.is_lacking, "leads to %s, which %s", walk.resolved, found.text);
}

const char *interpreter_of(const char *path, struct arena *arena)
{
    char start[BINPRM_BUF_SIZE + 1] = "";
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR))
        return NULL;
    cleanup_fd int file = open(path, O_RDONLY | O_CLOEXEC);
    if (read(file, start, BINPRM_BUF_SIZE) < 0 || !starts_with(start, "#!"))
        return NULL;
    const char *name = start + 2 + strspn(start + 2, " \t");
    return *name == '/' ? arena_span(arena, (struct span){name, strcspn(name, " \t\n")}) : NULL;
}

struct explanation view_explain(const struct view *view, const struct config *config,
                                const char *path)
{
    struct explanation own = explain_path(view, config, path);
    const char *interpreter =
        own.is_lacking || config->image ? NULL : interpreter_of(path, view->arena);
    struct explanation needed = interpreter ? explain_path(view, config, interpreter) : own;
    return needed.is_lacking && interpreter
               ? SAY(true, "%s is run by %s, which %s", path, interpreter, needed.text)
               : SAY(own.is_lacking, "%s %s", path, own.text);
}
