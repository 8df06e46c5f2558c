#include "broker/view/toolchains.h"

#include "common/file.h"
#include "common/path.h"

enum {
    MAX_LINK_DEPTH = 4
};

/* What an installation keeps beside its `bin` or `shims`. Settings and credentials lie there too
 * (etc/npmrc, credentials.toml, .condarc), so this lists what is shown, not what is hidden. */
static const char *const installed_beside[] = {
    "bin",
    "lib",
    "lib64",
    "libexec",
    "include",
    "share",
    "pyvenv.cfg",
    "ssl", /* prefixes */
    "versions",
    "version",
    "plugins",
    "pyenv.d",
    "rbenv.d",
    "installs",
    "tools", /* managers */
    "pkg",
    "src",
    "go.env",
    "VERSION", /* Go */
    "conf",
    "jmods",
    "release",
    "boot", /* Java */
    "targets",
    "nvvm",
    "x86_64-conda-linux-gnu",
    "aarch64-conda-linux-gnu",
    NULL, /* compilers */
};

/* These mean something else in a folder that is not the kind of installation they were listed for.
 */
static const struct {
    const char *name;
    const char *only_with;
} conditions[] = {
    {"pkg", "VERSION"},    {"src", "VERSION"},     {"conf", "lib/modules"},
    {"ssl", "conda-meta"}, {"tools", "bin/volta"}, {"plugins", "shims"},
};

/* Folders in home that a program on PATH needs, though nothing beside it leads there. */
static const struct {
    const char *folder_on_path;
    const char *needs;
} companions[] = {
    {".local/bin", ".local/lib"},
    {".asdf/shims", ".tool-versions"},
};

static bool exists(const struct view *view, const char *folder, const char *name)
{
    return access(arena_printf(view->arena, "%s/%s", folder, name), F_OK) == 0;
}

bool is_shared_folder(const struct view *view, const char *path)
{
    const struct plan_mount *mount = plan_mount_of(&view->plan, path);
    const char *in_home = path_below(path, view->workspace->home);
    return path_below(view->workspace->home, path) ||
           (mount && mount->kind == MOUNT_PRIVATE && string_equal(mount->path, path)) ||
           (in_home &&
            string_is_among(in_home, (const char *[]){".local", ".local/share", ".config", ".cache",
                                                      ".cargo", ".ssh", NULL}));
}

/* Returns where the path leads if that is newly shown, else NULL. An earlier session may have made
 * any link in a writable place, so those are never followed. */
static const char *show(struct view *view, const char *path)
{
    struct path_walk walk = {0};
    struct error ignored;
    if (path[0] != '/' || !path_resolve(&walk, "/", path, &ignored) || walk.missing)
        return NULL;
    bool is_new = !view_shows(view, walk.resolved);
    if ((!is_new && string_equal(path, walk.resolved)) || is_shared_folder(view, walk.resolved) ||
        view_can_alter(view, path) || !view_grant(view, MOUNT_READ, path, &ignored))
        return NULL;
    return is_new ? arena_string(view->arena, walk.resolved) : NULL;
}

static bool belongs_to_installation(const struct view *view, const char *prefix, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        if (string_equal(name, conditions[i].name))
            return exists(view, prefix, conditions[i].only_with);
    }
    return string_is_among(name, installed_beside);
}

static void show_installation(struct view *view, const char *programs)
{
    const char *prefix = path_parent(view->arena, programs);
    if (!string_is_among(path_name(programs), (const char *[]){"bin", "shims", NULL}) ||
        is_shared_folder(view, prefix))
        return;
    cleanup_dir DIR *dir = opendir(prefix);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (belongs_to_installation(view, prefix, entry->d_name))
            show(view, arena_printf(view->arena, "%s/%s", prefix, entry->d_name));
    }
}

static void show_companions(struct view *view, const char *programs)
{
    const char *home = view->workspace->home;
    const char *in_home = path_below(programs, home);
    for (size_t i = 0; in_home && i < COUNT_OF(companions); i++) {
        if (string_equal(in_home, companions[i].folder_on_path))
            show(view, arena_printf(view->arena, "%s/%s", home, companions[i].needs));
    }
}

static void show_programs(struct view *view, const char *folder, int depth);

/* As pipx, uv and installers leave them in ~/.local/bin. */
static void show_link_target(struct view *view, const char *link, int depth)
{
    struct path_walk walk = {0};
    struct error ignored;
    struct stat status;
    if (!path_resolve(&walk, "/", link, &ignored) || stat(walk.resolved, &status) < 0 ||
        !S_ISREG(status.st_mode) || !(status.st_mode & S_IXUSR) || view_can_alter(view, link))
        return;
    const char *folder = path_parent(view->arena, walk.resolved);
    const char *modules = strstr(folder, "/node_modules/");
    if (modules)
        show(view, arena_printf(view->arena, "%.*s/node_modules", (int)(modules - folder), folder));
    else if (string_equal(path_name(folder), "bin"))
        show_programs(view, folder, depth + 1);
    show(view, link);
}

static void show_programs(struct view *view, const char *folder, int depth)
{
    const char *programs = depth < MAX_LINK_DEPTH ? show(view, folder) : NULL;
    if (!programs)
        return;
    show_installation(view, programs);
    show_companions(view, programs);
    cleanup_dir DIR *dir = opendir(programs);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        char target[PATH_MAX];
        ssize_t size = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN
                           ? readlinkat(dirfd(dir), entry->d_name, target, sizeof target)
                           : 0;
        if (size > 0 && memchr(target, '/', size))
            show_link_target(view, arena_printf(view->arena, "%s/%s", programs, entry->d_name),
                             depth);
    }
}

/* rustup's programs in ~/.cargo/bin only start the real ones, which it keeps elsewhere. */
static void show_rustup(struct view *view, const char *programs)
{
    if (!strstr(programs, "cargo") || !exists(view, programs, "rustup"))
        return;
    const char *home = getenv("RUSTUP_HOME");
    show(view, home ? home : arena_printf(view->arena, "%s/.rustup", view->workspace->home));
}

void toolchains_grant_installation(struct view *view, const char *programs)
{
    show_programs(view, programs, 0);
    show_rustup(view, programs);
}

void toolchains_grant_folder(struct view *view, const char *folder)
{
    show(view, folder);
}

void toolchains_grant(struct view *view)
{
    const char *path = getenv("PATH");
    char *rest = arena_string(view->arena, path ? path : "");
    for (const char *folder; (folder = strsep(&rest, ":"));)
        toolchains_grant_installation(view, folder);
    /* A virtual environment's python is a link to one of these, which need not be on PATH. */
    static const char *const pythons[] = {".local/share/uv/python", ".pyenv/versions"};
    for (size_t i = 0; i < COUNT_OF(pythons); i++)
        show(view, arena_printf(view->arena, "%s/%s", view->workspace->home, pythons[i]));
    static const char *const roots[] = {"JAVA_HOME", "GOROOT"};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        const char *root = getenv(roots[i]);
        if (root)
            show_programs(view, arena_printf(view->arena, "%s/bin", root), 0);
    }
}
