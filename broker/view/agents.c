#include "broker/view/agents.h"

#include <sys/param.h>

#include "broker/agents/profile.h"
#include "broker/config/derived.h"
#include "broker/config/toml.h"
#include "broker/hook/guard.h"
#include "broker/probe.h"
#include "broker/session/decision/holds.h"
#include "broker/view/servers.h"
#include "broker/view/toolchains.h"
#include "common/file.h"
#include "common/path.h"

/* An agent lets a call through if its hook times out, so Weir must be the first to give up. */
enum {
    SECONDS_TO_SPARE = 30,
};

enum {
    LINK_LEVELS = 2
};

static bool is_listed(const struct config *config, size_t agent)
{
    return config_whole(config)->agents >> agent & 1;
}

/* NULL unless it runs in this sandbox, which a server's is not for. */
static json_t *load(const struct config *config, size_t agent)
{
    return !config->whole && is_listed(config, agent) ? agent_profile_load(&agent_profiles[agent])
                                                      : NULL;
}

static const char *text_of(const struct view *view, const char *name, json_t *contents)
{
    cleanup_buffer struct buffer text = {0};
    if (string_equal(strrchr(name, '.'), ".toml")) {
        toml_write(&text, contents);
    } else {
        cleanup_free char *json = json_dumps(contents, JSON_INDENT(2));
        buffer_printf(&text, "%s\n", json ?: "");
    }
    return arena_string(view->arena, text.data);
}

/* The sandbox writes the folder, but O_EXCL follows no link. */
static bool seed(const struct view *view, const char *folder, const char *name, json_t *contents,
                 struct error *err)
{
    return file_write(AT_FDCWD, path_absolute(view->arena, folder, name), O_CREAT | O_EXCL, 0600,
                      span_of(text_of(view, name, contents)), err) ||
           err->code == EEXIST;
}

static bool keep_state(struct view *view, const char *agent, json_t *data, struct error *err)
{
    const char *kept = arena_printf(view->arena, "%s/agents/%s", view->workspace->state, agent);
    if (!workspace_create_state(view->workspace, err) || !make_directories(kept, 0700, err))
        return false;
    const char *name;
    json_t *contents;
    json_object_foreach (json_object_get(data, "seeds"), name, contents) {
        if (!seed(view, kept, name, contents, err))
            return false;
    }
    view_add(view, MOUNT_WRITE, json_string_value(json_object_get(data, "state")), kept);
    return true;
}

bool agents_grant(struct view *view, const struct config *config, struct error *err)
{
    for (size_t agent = 0; agent < AGENT_COUNT; agent++) {
        cleanup_json json_t *data = load(config, agent);
        const json_t *folders = json_object_get(data, "installed");
        for (size_t i = 0; !view->image && i < json_array_size(folders); i++)
            toolchains_grant_folder(view,
                                    path_absolute(view->arena, view->workspace->home,
                                                  json_string_value(json_array_get(folders, i))));
        if (data && !keep_state(view, agent_profiles[agent].name, data, err))
            return false;
    }
    return true;
}

/* Replaces each string that is a key of `blanks`. */
static void fill(json_t *value, const json_t *blanks)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        fill(json_array_get(value, i), blanks);
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        json_t *member = json_object_iter_value(at);
        json_t *filling = json_object_get(blanks, json_string_value(member) ?: "");
        if (filling)
            json_object_iter_set(value, at, filling);
        else
            fill(member, blanks);
    }
}

static void fill_blanks(json_t *data, const char *agent, const struct config *config)
{
    json_int_t approval = config->approval_timeout ?: DEFAULT_APPROVAL_SECONDS;
    json_int_t patience = MIN(approval + SECONDS_TO_SPARE, MOST_TIMEOUT_SECONDS);
    json_int_t seconds = patience + SECONDS_TO_SPARE;
    json_t *hook = json_sprintf(
        OWN_PROGRAMS "/weir hook %s --timeout %" JSON_INTEGER_FORMAT " || exit 2", agent, patience);
    json_t *servers = json_object();
    cleanup_json json_t *blanks = json_pack("{so,sI,sI,so}", "$HOOK", hook, "$SECONDS", seconds,
                                            "$MILLISECONDS", 1000 * seconds, "$SERVERS", servers);
    fill(data, blanks);
    VEC_EACH (server, &config->network.servers) {
        json_t *entry = client_entry_for(server->name);
        json_object_update(entry, json_object_get(data, "server"));
        json_object_set_new(servers, server->name, entry);
    }
}

static void add_settings(struct view *view, json_t *data)
{
    const char *path;
    json_t *contents;
    json_object_foreach (json_object_get(data, "settings"), path, contents) {
        const char *text = text_of(view, path, contents);
        if (!path_below(path, SYSTEM_SETTINGS))
            vec_push(&view->plan.guards,
                     (struct plan_guard){GUARD_COVER_TEXT, arena_string(view->arena, path), text});
        else if (view_shows(view, path) && access(path, F_OK) == 0)
            report("this machine has a %s of its own, so the sandbox gets that and not Weir's",
                   path);
        else
            view_add_setting(view, path, text);
    }
}

/* A stronger guard would take the place of the cover that wraps a file's servers. */
static bool make_read_only(struct view *view, const char *path, const char *resolved,
                           struct error *err)
{
    VEC_EACH (guard, &view->plan.guards) {
        if (guard->kind == GUARD_COVER_TEXT && string_equal(guard->path, resolved))
            return view_guard(view, GUARD_COVER_TEXT, path, guard->target, err);
    }
    return view_guard(view, GUARD_READ_ONLY, path, NULL, err);
}

/* If nothing is there, nothing may appear, and a link that leads there must stay. */
static bool guard_path(struct view *view, const char *path, struct error *err)
{
    struct path_walk walk = {0};
    if (!path_resolve(&walk, "/", path, err))
        return fail_within(err, "cannot protect %s", path);
    if (!walk.missing)
        return make_read_only(view, path, walk.resolved, err);
    return view_guard(view, GUARD_ABSENT, walk.resolved, NULL, err) &&
           view_guard(view, GUARD_PIN, path, NULL, err);
}

/* A project that is itself a skill links to its own root, which must stay writable. */
static bool holds_workspace(const struct view *view, const char *link)
{
    cleanup_free char *target = realpath(link, NULL);
    return target && path_below(view->workspace->root, target);
}

/* What a link in the folder leads to is obeyed too, as is one in its hooks or skills. Any deeper
 * lie whole worktrees. */
static bool guard_links(struct view *view, const char *folder, int levels, struct error *err)
{
    cleanup_dir DIR *dir = probe_opendir(folder);
    for (const struct dirent *entry; dir && (entry = probe_next_entry(dir));) {
        const char *path = arena_printf(view->arena, "%s/%s", folder, entry->d_name);
        struct stat status;
        if (probe_lstat(path, &status) < 0)
            continue;
        if (S_ISLNK(status.st_mode) && !holds_workspace(view, path) && !guard_path(view, path, err))
            return false;
        if (S_ISDIR(status.st_mode) && levels > 1 && !guard_links(view, path, levels - 1, err))
            return false;
    }
    return true;
}

/* An agent may well try to create its own folder, which must not end the session. */
static void create_folder(const char *path, const char *root)
{
    struct stat owner;
    if (mkdir(path, 0777) == 0 && geteuid() == 0 && stat(root, &owner) == 0 &&
        lchown(path, owner.st_uid, owner.st_gid) < 0)
        report("cannot give %s to the workspace's owner: %s", path, strerror(errno));
}

bool agents_guard(struct view *view, const struct config *config, struct error *err)
{
    const char *root = view->workspace->root;
    if (!config_whole(config)->agents)
        return true;
    for (size_t agent = 0; agent < AGENT_COUNT; agent++) {
        cleanup_json json_t *data = load(config, agent);
        if (data) {
            fill_blanks(data, agent_profiles[agent].name, config);
            add_settings(view, data);
        }
        const char *folder = path_absolute(view->arena, root, agent_profiles[agent].folder);
        if (is_listed(config, agent))
            create_folder(folder, root);
        if (!guard_path(view, folder, err) || !guard_links(view, folder, LINK_LEVELS, err))
            return false;
    }
    return guard_path(view, path_absolute(view->arena, root, usual_client_format.name), err);
}

void agents_add_variables(const struct view *view, const struct config *config,
                          string_vec *variables)
{
    for (size_t agent = 0; agent < AGENT_COUNT; agent++) {
        cleanup_json json_t *data = load(config, agent);
        const char *name;
        json_t *value;
        json_object_foreach (json_object_get(data, "env"), name, value)
            vec_push(variables, arena_printf(view->arena, "%s=%s", name, json_string_value(value)));
    }
}
