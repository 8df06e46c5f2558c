#include "broker/view/modules.h"

#include "broker/view/toolchains.h"
#include "common/file.h"
#include "common/path.h"

/* Each takes a mount. */
enum {
    MAX_MODULES = 256,
    MAX_FOLDERS = 256,
    MAX_DEPTH = 4,
};

static const struct language {
    const char *const *endings;
    const char *package_mark; /* if set, only a folder with this file holds modules */
    bool uses_node_modules;
} languages[] = {
    {(const char *const[]){".py", NULL}, "__init__.py"},
    {(const char *const[]){".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", NULL}, NULL, true},
    {(const char *const[]){".rb", NULL}},
};

struct search {
    struct view *view;
    const struct language *language;
    size_t modules;
    size_t folders;
};

static bool is_written_in(const char *name, const struct language *language)
{
    const char *ending = strrchr(name, '.');
    return ending && string_is_among(ending, language->endings);
}

static bool has_entry(const struct view *view, const char *folder, const char *name)
{
    return access(path_absolute(view->arena, folder, name), F_OK) == 0;
}

/* Follows no link: `path` is resolved but for its last part. */
static void show(struct view *view, const char *path)
{
    struct stat status;
    struct error ignored;
    if (!view_shows(view, path) && lstat(path, &status) == 0 && !S_ISLNK(status.st_mode))
        (void)!view_grant(view, MOUNT_READ, path, &ignored);
}

static bool may_hold_modules(const struct search *search, const char *folder)
{
    const struct view *view = search->view;
    const char *mark = search->language->package_mark;
    return !string_equal(path_name(folder), "node_modules") &&
           !string_equal(folder, view->workspace->root) && !is_shared_folder(view, folder) &&
           !has_entry(view, folder, ".git") && (!mark || has_entry(view, folder, mark));
}

static void show_modules(struct search *search, const char *folder, int depth)
{
    cleanup_dir DIR *dir = ++search->folders <= MAX_FOLDERS ? opendir(folder) : NULL;
    cleanup_vec VEC(const char *) below = {0};
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        bool is_module = is_written_in(entry->d_name, search->language);
        if (*entry->d_name == '.' || (entry->d_type == DT_REG && !is_module))
            continue;
        const char *path = path_absolute(search->view->arena, folder, entry->d_name);
        struct stat status;
        if (lstat(path, &status) < 0)
            continue;
        if (S_ISDIR(status.st_mode) && depth < MAX_DEPTH && may_hold_modules(search, path))
            vec_push(&below, path);
        if (S_ISREG(status.st_mode) && is_module && ++search->modules <= MAX_MODULES)
            show(search->view, path);
    }
    VEC_EACH (path, &below)
        show_modules(search, *path, depth + 1);
}

/* Node looks for both in each folder above a module. */
static void show_packages(struct view *view, const char *folder)
{
    for (int depth = 0; depth < MAX_DEPTH && !is_shared_folder(view, folder); depth++) {
        show(view, path_absolute(view->arena, folder, "package.json"));
        show(view, path_absolute(view->arena, folder, "node_modules"));
        folder = path_parent(view->arena, folder);
    }
}

static void show_beside(struct view *view, const char *file)
{
    const char *folder = path_parent(view->arena, file);
    for (size_t i = 0; i < COUNT_OF(languages) && !is_shared_folder(view, folder); i++) {
        if (!is_written_in(path_name(file), &languages[i]))
            continue;
        if (languages[i].uses_node_modules)
            show_packages(view, folder);
        show_modules(&(struct search){view, &languages[i]}, folder, 0);
    }
}

static void show_installation(struct view *view, const char *file)
{
    const char *folder = path_parent(view->arena, file);
    if (string_equal(path_name(folder), "bin") && access(file, X_OK) == 0)
        toolchains_grant_installation(view, folder);
}

void modules_grant(struct view *view, const char *path)
{
    struct path_walk walk = {0};
    struct error err;
    if (!path_resolve(&walk, "/", path, &err))
        return;
    const char *file = walk.resolved, *tree = strstr(file, "/node_modules/");
    bool was_shown = view_shows(view, file);
    show_installation(view, path);
    /* Even for a file that is shown, this adds the links on the way to it. */
    const struct plan_mount *mount = plan_mount_of(&view->plan, file);
    if (!view_grant(view, was_shown ? mount->kind : MOUNT_READ, path, &err) && !was_shown) {
        report("the server will not have %s: %s", path, err.message);
        return;
    }
    show_installation(view, file);
    if (tree)
        show(view, arena_printf(view->arena, "%.*s/node_modules", (int)(tree - file), file));
    else if (!was_shown)
        show_beside(view, file);
}
