#include "broker/git/home/home.h"

#include "broker/git/home/covers.h"
#include "broker/git/home/credentials.h"
#include "broker/git/layout.h"
#include "broker/git/settings.h"
#include "common/file.h"

#define IGNORE_FILE_IN_SANDBOX "/run/weir/gitignore"
#define IGNORE_FILE_KEY "core.excludesfile"

bool git_home_needs_query(const struct git_sources *global)
{
    VEC_EACH (each, &global->values) {
        if (each->conditional &&
            (git_is_preference(each->key, each->value) || string_equal(each->key, IGNORE_FILE_KEY)))
            return true;
    }
    return false;
}

static void add_users_patterns(struct buffer *out, const struct view *view,
                               const struct git_sources *global)
{
    const char *path = git_user_file(global, "ignore");
    VEC_EACH (each, &global->values) {
        if (!each->conditional && string_equal(each->key, IGNORE_FILE_KEY))
            path = git_expand_path(global, view->workspace->root, each->value);
    }
    /* If the sandbox can alter it, it could have been made a link to a secret. */
    struct error ignored;
    if (!path || access(path, R_OK) < 0 || view_can_alter(view, path) ||
        !file_read(AT_FDCWD, path, GIT_CONFIG_LIMIT, out, &ignored))
        return;
    buffer_resize(out, strlen(buffer_string(out)));
    buffer_add_char(out, '\n');
}

/* `git add .` would fail on an untracked file that it can't read, and `git clean` and `git stash
 * -u` on one that they can't remove. */
static void add_guarded_paths(struct buffer *out, const struct view *view)
{
    VEC_EACH (guard, &view->plan.guards) {
        const char *path = path_below(guard->path, view->workspace->root);
        bool is_fixed = guard->kind == GUARD_HIDE || guard->kind == GUARD_READ_ONLY ||
                        guard->kind == GUARD_COVER_TEXT;
        if (!is_fixed || !path || !*path || strstr(guard->path, "/.git/"))
            continue;
        buffer_add_char(out, '/');
        for (; *path; path++) {
            if (strchr("\\*?[ ", *path))
                buffer_add_char(out, '\\');
            buffer_add_char(out, *path == '\n' || *path == '\r' ? '?' : *path);
        }
        buffer_add_char(out, '\n');
    }
}

static bool is_free(const struct plan *plan, const char *path)
{
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind == MOUNT_LINK && path_below(path, mount->path))
            return false;
    }
    const struct plan_mount *mount = plan_mount_of(plan, path);
    return mount && mount->kind == MOUNT_PRIVATE;
}

/* The first of git's two places that the user has not granted, or NULL. */
static const char *free_place(const struct view *view)
{
    static const char *const names[] = {".gitconfig", ".config/git/config"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = git_join(view->arena, view->workspace->home, names[i]);
        if (is_free(&view->plan, path))
            return path;
    }
    return NULL;
}

static void add_file(struct view *view, const char *path, const struct buffer *text)
{
    view_add(view, MOUNT_FILE, path, arena_span(view->arena, buffer_span(text)));
}

void git_home_add(struct view *view, const struct git_sources *global, bool sealed,
                  const struct network_settings *network)
{
    const char *place = free_place(view);
    if (!place)
        return;
    struct git_config config = {global->arena};
    VEC_EACH (each, &global->values) {
        if (!each->conditional && git_is_preference(each->key, each->value))
            git_config_add(&config, each->key, each->value);
    }
    if (sealed) { /* `git gc` would fail on the read-only folders */
        git_config_add(&config, "gc.worktreepruneexpire", "never");
        git_config_add(&config, "gc.reflogexpire", "never");
        git_config_add(&config, "gc.reflogexpireunreachable", "never");
    }
    const char *helper = git_credential_helper(network, global->arena);
    if (helper)
        git_config_add(&config, "credential.helper", helper);
    git_covers_add(view, &config);

    cleanup_buffer struct buffer patterns = {0};
    add_users_patterns(&patterns, view, global);
    add_guarded_paths(&patterns, view);
    if (patterns.size) {
        add_file(view, IGNORE_FILE_IN_SANDBOX, &patterns);
        git_config_add(&config, IGNORE_FILE_KEY, IGNORE_FILE_IN_SANDBOX);
    }
    cleanup_buffer struct buffer text = {0};
    git_config_render(&config, &text);
    add_file(view, place, &text);
}
