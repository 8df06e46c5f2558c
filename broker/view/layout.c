#include "broker/view/layout.h"

#include "broker/probe.h"
#include "broker/view/agents.h"
#include "broker/view/as_root.h"
#include "broker/view/graft.h"
#include "broker/view/hide.h"
#include "broker/view/image.h"
#include "broker/view/network.h"
#include "broker/view/private_files.h"
#include "broker/view/servers.h"
#include "broker/view/toolchains.h"
#include "common/file.h"
#include "common/path.h"

static const char *const system_folders[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix/store",
    "/sys/devices/system/cpu",
    NULL,
};

static const char *const shared_private_folders[] = {"/tmp", "/var/tmp", "/dev/shm"};

/* Tools that keep their caches outside ~/.cache are led into it by links. */
static const struct {
    const char *in_home;
    const char *in_cache;
} cache_links[] = {
    {".npm", "npm"},
    {".local/share/pnpm/store", "pnpm-store"},
    {".yarn/berry/cache", "yarn-berry"},
    {".bun/install/cache", "bun"},
    {".cargo/registry", "cargo-registry"},
    {".cargo/git", "cargo-git"},
    {".m2/repository", "maven"},
    {".gradle", "gradle"},
};

static const char *in_home(const struct view *view, const char *name)
{
    return arena_printf(view->arena, "%s/%s", view->workspace->home, name);
}

static bool add_system(struct view *view, const struct config *config, struct error *err)
{
    for (const char *const *folder = system_folders; *folder; folder++) {
        if (config->image && !path_below(*folder, "/sys"))
            continue;
        if (!view_grant(view, MOUNT_READ, *folder, err) && err->code != ENOENT)
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(shared_private_folders); i++)
        view_add(view, MOUNT_PRIVATE, shared_private_folders[i], "1777");
    view_add(view, MOUNT_PRIVATE, "/run", "0755");
    view_add(view, MOUNT_LINK, "/var/run", "/run");
    view_add(view, MOUNT_PRIVATE, view->workspace->home, "0700");
    return true;
}

static bool is_granted_within(const struct view *view, const char *folder)
{
    VEC_EACH (mount, &view->plan.mounts) {
        if (path_below(mount->path, folder))
            return true;
    }
    return false;
}

/* Each workspace has caches of its own, so that a session cannot poison the host's or another's.
 * So have its reviews, whose work may be discarded, and each server, with fresh ones once it is
 * kept apart from the agent's code. */
static const char *kept_cache(const struct view *view, const struct config *config)
{
    const char *state = view->workspace->state;
    if (!config->server)
        return arena_printf(view->arena, "%s/%scache", state,
                            view->workspace->review ? "review-" : "");
    return arena_printf(view->arena, "%s/server-caches/%s%s", state, config->server->name,
                        config->workspace == WORKSPACE_NONE ? "" : "+workspace");
}

static bool add_caches(struct view *view, const struct config *config, struct error *err)
{
    const char *cache = in_home(view, ".cache");
    if (view_shows(view, cache) &&
        (!config->server || mount_is_writable(plan_mount_of(&view->plan, cache))))
        return true;
    const char *kept = kept_cache(view, config);
    if (!workspace_create_state(view->workspace, err) || !make_directories(kept, 0700, err))
        return false;
    view_add(view, MOUNT_WRITE, cache, kept);
    for (size_t i = 0; i < COUNT_OF(cache_links); i++) {
        const char *link = in_home(view, cache_links[i].in_home);
        const char *target = arena_printf(view->arena, "%s/%s", cache, cache_links[i].in_cache);
        if (is_granted_within(view, link))
            continue;
        view_add(view, MOUNT_FOLDER, target, "");
        view_add(view, MOUNT_LINK, link, target);
    }
    if (!is_granted_within(view, in_home(view, "go/pkg")))
        view_add(view, MOUNT_FILE, in_home(view, ".config/go/env"),
                 arena_printf(view->arena, "GOMODCACHE=%s/go-mod\n", cache));
    return true;
}

/* A configuration is shared between machines, so a path that this one lacks is only reported. */
static bool grant_all(struct view *view, enum mount_kind kind, const char *key,
                      struct string_list paths, struct error *err)
{
    for (size_t i = 0; i < paths.count; i++) {
        if (view_grant(view, kind, paths.items[i], err)) {
            cleanup_free char *resolved =
                kind == MOUNT_READ ? realpath(paths.items[i], NULL) : NULL;
            if (resolved)
                vec_push(&view->plan.granted_to_read, arena_string(view->arena, resolved));
            continue;
        }
        if (err->code != ENOENT)
            return fail_within(err, "cannot grant %s in files.%s", paths.items[i], key);
        report("%s in files.%s does not exist, so the sandbox will not have it", paths.items[i],
               key);
    }
    return true;
}

/* A writable folder that is granted later may contain a link that an earlier grant went through. */
static bool grant_writable(struct view *view, const struct config *config, struct error *err)
{
    struct string_list paths = config->files_write;
    if (!grant_all(view, MOUNT_WRITE, "write", paths, err))
        return false;
    for (size_t i = 0; i + 1 < paths.count; i++) {
        if (!view_grant(view, MOUNT_WRITE, paths.items[i], err) && err->code != ENOENT)
            return fail_within(err, "cannot grant %s in files.write", paths.items[i]);
    }
    return true;
}

static bool add_workspace(struct view *view, enum workspace_access access, struct error *err)
{
    return access == WORKSPACE_NONE ||
           view_grant(view, access == WORKSPACE_WRITE ? MOUNT_WRITE : MOUNT_READ,
                      view->workspace->root, err) ||
           fail_within(err, "cannot use the workspace");
}

/* It may lie in a system folder, or in one that `files.read` grants. */
static void leave_out_workspace(struct view *view)
{
    const char *root = view->workspace->root;
    const struct plan_mount *around = plan_mount_of(&view->plan, root);
    if (around && around->kind == MOUNT_READ)
        view_add(view, MOUNT_PRIVATE, root, "0555");
}

bool layout_writable(struct view *view, const struct config *config, struct error *err)
{
    return servers_begin(view, config, err) && add_system(view, config, err) &&
           add_workspace(view, config->workspace, err) && grant_writable(view, config, err);
}

bool layout_readable(struct view *view, const struct config *config, struct error *err)
{
    if (!config->image)
        toolchains_grant(view);
    else if (!image_begin(view, config->image, err))
        return false;
    if (!grant_all(view, MOUNT_READ, "read", config->files_read, err))
        return false;
    if (config->workspace == WORKSPACE_NONE)
        leave_out_workspace(view);
    if (config->launch && !grant_all(view, MOUNT_READ, "read", config->launch->files_read, err))
        return false;
    return servers_grant(view, config, err) && agents_grant(view, config, err) &&
           grant_all(view, MOUNT_SOCKET, "sockets", config->files_sockets, err) &&
           add_caches(view, config, err);
}

bool layout_shows_history(const struct view *view, const struct config *config)
{
    struct path_walk walk = {0};
    struct error ignored;
    return !path_resolve(&walk, "/", config->history, &ignored) ||
           view_shows(view, walk.resolved) || view_image_path(view, walk.resolved);
}

static bool guard_history(struct view *view, const char *history, struct error *err)
{
    static const char *const side_files[] = {"-wal", "-shm", "-journal"};
    struct path_walk walk = {0};
    if (!view_guard(view, GUARD_HIDE, history, NULL, err) ||
        !path_resolve(&walk, "/", history, err))
        return false;
    if (!view_shows(view, walk.resolved) && !view_image_path(view, walk.resolved))
        return true;
    for (size_t i = 0; i < COUNT_OF(side_files); i++) {
        const char *path = arena_printf(view->arena, "%s%s", walk.resolved, side_files[i]);
        /* SQLite would play back a journal that the sandbox had written. An empty one is ignored.
         */
        if (access(path, F_OK) < 0 && !file_write(AT_FDCWD, path, O_CREAT, 0600, SPAN(""), err))
            return false;
        if (!view_guard(view, GUARD_HIDE, path, NULL, err))
            return false;
    }
    return true;
}

/* Sessions that were started without this XDG_STATE_HOME keep their key and histories there. */
static bool guard_usual_state(struct view *view, struct error *err)
{
    const char *usual = in_home(view, ".local/state/weir");
    return string_equal(view->workspace->state_root, usual) || probe_access(usual, F_OK) < 0 ||
           view_guard(view, GUARD_HIDE, usual, NULL, err);
}

bool layout_guard(struct view *view, const struct config *config, struct error *err)
{
    for (size_t i = 0; i < config->sources.count; i++) {
        if (!view_guard(view, GUARD_READ_ONLY, config->sources.items[i], NULL, err))
            return false;
    }
    if (!hide_matches(view, config->files_hide, err))
        return fail_within(err, "files.hide");
    return private_files_hide(view, err) && servers_wrap_client_files(view, config, err) &&
           agents_guard(view, config, err) &&
           view_guard(view, GUARD_HIDE, view->workspace->state_root, NULL, err) &&
           guard_usual_state(view, err) && image_guard_cache(view, err) &&
           guard_history(view, config->history, err) && servers_guard(view, config, err) &&
           view_add_network(view, config, err);
}

bool layout_finish(struct view *view, struct error *err)
{
    if (!graft_settings(view, err))
        return false;
    view_finish_mounts(view);
    if (view->image && !image_finish(view, err))
        return false;
    if (geteuid() == 0 && !as_root_limit(view, system_folders, err))
        return false;
    view_finish_guards(view);
    return true;
}
