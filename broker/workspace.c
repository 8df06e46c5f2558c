#include "broker/workspace.h"

#include <pwd.h>

#include "broker/config/settings.h"
#include "broker/probe.h"
#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/digest.h"

#define STAND_INS "workspaces/"
#define NO_HOME "/nonexistent"

static const char *resolve(struct arena *arena, const char *base, const char *path,
                           struct error *err)
{
    struct path_walk walk = {0};
    return path_resolve(&walk, base, path, err) ? arena_string(arena, walk.resolved) : NULL;
}

static const char *find_home(struct arena *arena, struct error *err)
{
    const char *home = getenv("HOME");
    if (!home || home[0] != '/') {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : NULL;
    }
    if (home && !(home = resolve(arena, "/", home, err)))
        return NULL;
    if (!home || string_equal(home, "/")) {
        error_set(err, "this user has no home folder; set HOME to one");
        return NULL;
    }
    return home;
}

/* A repository that holds home, as some keep their dotfiles, does not count. */
static const char *find_root(const struct workspace *workspace, struct arena *arena)
{
    for (const char *folder = workspace->cwd; !path_below(workspace->home, folder);
         folder = path_parent(arena, folder)) {
        if (probe_access(arena_printf(arena, "%s/.git", folder), F_OK) == 0)
            return folder;
    }
    return workspace->cwd;
}

/* One that workspace_find_beside has made. `weir trust` must run there to accept a changed tool. */
static bool is_stand_in(const struct workspace *workspace)
{
    const char *name = path_below(workspace->root, workspace->state_root);
    return name && starts_with(name, STAND_INS) && !strchr(name + strlen(STAND_INS), '/');
}

static bool check_root(const struct workspace *workspace, struct error *err)
{
    struct stat status;
    if (stat(workspace->root, &status) < 0)
        return fail_errno(err, "cannot use %s as the workspace", workspace->root);
    if (!S_ISDIR(status.st_mode))
        return fail(err, "cannot use %s as the workspace: not a folder", workspace->root);
    if (path_below(workspace->home, workspace->root))
        return fail(err,
                    "cannot use %s as the workspace: it contains your home folder, with its "
                    "credentials. Start in a project's folder, or name one with --workspace",
                    workspace->root);
    if (path_below(workspace->root, workspace->state_root) && !is_stand_in(workspace))
        return fail(err, "cannot use %s as the workspace: Weir keeps its own state there",
                    workspace->root);
    return true;
}

bool workspace_find_surroundings(struct workspace *workspace, struct arena *arena,
                                 struct error *err)
{
    cleanup_free char *cwd = getcwd(NULL, 0);
    if (!cwd)
        return fail_errno(err, "cannot find the working directory");
    workspace->cwd = arena_string(arena, cwd);
    if (!(workspace->home = find_home(arena, err)))
        return false;

    const char *state_home = getenv("XDG_STATE_HOME");
    if (!state_home || state_home[0] != '/')
        state_home = ".local/state";
    workspace->state_root =
        resolve(arena, workspace->home, arena_printf(arena, "%s/weir", state_home), err);
    return workspace->state_root;
}

static void name_state(struct workspace *workspace, struct arena *arena)
{
    workspace->review = workspace->reviewed_git = NULL;
    workspace->id = digest_hex(arena, span_of(workspace->root), 16);
    workspace->state = arena_printf(arena, "%s/%.64s-%s", workspace->state_root,
                                    path_name(workspace->root), workspace->id);
}

void workspace_move_to(struct workspace *workspace, const char *root, struct arena *arena)
{
    workspace->root = root;
    name_state(workspace, arena);
}

bool workspace_find(struct workspace *workspace, const char *chosen, struct arena *arena,
                    struct error *err)
{
    if (!workspace_find_surroundings(workspace, arena, err))
        return false;
    workspace->root =
        chosen ? resolve(arena, workspace->cwd, chosen, err) : find_root(workspace, arena);
    if (!workspace->root || !check_root(workspace, err))
        return false;
    name_state(workspace, arena);
    return true;
}

bool workspace_find_to_read(struct workspace *workspace, const char *chosen, bool needed,
                            struct arena *arena, struct error *err)
{
    *workspace = (struct workspace){0};
    if (!workspace_find_surroundings(workspace, arena, err) && !workspace->cwd)
        return false;
    workspace->home = workspace->home ?: NO_HOME;
    workspace->state_root = workspace->state_root ?: NO_HOME;
    workspace->root =
        chosen ? resolve(arena, workspace->cwd, chosen, err) : find_root(workspace, arena);
    if (!workspace->root)
        return false;
    name_state(workspace, arena);
    return !(chosen || needed) ||
           access(path_absolute(arena, workspace->root, SETTINGS_FILE), F_OK) == 0 ||
           check_root(workspace, err);
}

/* Such as ~/.config, which nobody means to hand over by keeping a file in it. */
static bool holds_others_files(const struct workspace *workspace, struct arena *arena)
{
    const char *root = workspace->root;
    return string_is_among(root, (const char *[]){"/etc", "/usr/local/etc", "/tmp", NULL}) ||
           (*path_name(root) == '.' && string_equal(path_parent(arena, root), workspace->home));
}

const char *workspace_typed_path(const struct workspace *workspace, const char *typed,
                                 struct arena *arena)
{
    return path_expand(arena, workspace->cwd, workspace->home, typed);
}

bool workspace_find_beside(struct workspace *workspace, const char *file, struct arena *arena,
                           struct error *err)
{
    if (!workspace_find_surroundings(workspace, arena, err))
        return false;
    const char *path = workspace_typed_path(workspace, file, arena);
    workspace->root = resolve(arena, "/", path_parent(arena, path), err);
    bool is_usable = workspace->root && check_root(workspace, err);
    if (!is_usable && is_fault(err->code))
        return false;
    if (!is_usable || path_below(path, "/dev") || path_below(path, "/proc") ||
        holds_others_files(workspace, arena)) {
        workspace->root = arena_printf(arena, "%s/" STAND_INS "%s", workspace->state_root,
                                       digest_hex(arena, span_of(path), 16));
        if (!make_directories(workspace->root, 0700, err))
            return false;
    }
    name_state(workspace, arena);
    return true;
}

bool workspace_create_state(const struct workspace *workspace, struct error *err)
{
    if (make_directories(workspace->state, 0700, err))
        return true;
    error_append(err, ". Set XDG_STATE_HOME to a folder that you can write");
    return false;
}

const char *workspace_renewal_mark(const struct workspace *workspace, struct arena *arena)
{
    return arena_printf(arena, "%s/applied", workspace->state);
}

const char *workspace_tree(const char *id, const char *renewal_mark, struct arena *arena)
{
    cleanup_buffer struct buffer facts = {0};
    if (!renewal_mark || !file_add_version(AT_FDCWD, renewal_mark, &facts))
        return !renewal_mark || errno == ENOENT || errno == ENOTDIR ? arena_string(arena, id)
                                                                    : NULL;
    buffer_add_string(&facts, id);
    return digest_hex(arena, buffer_span(&facts), strlen(id));
}

bool workspace_renew_tree(const struct workspace *workspace, struct error *err)
{
    /* Its size tells each version from all before it, however coarse the clock. */
    cleanup_arena struct arena arena = {0};
    return workspace_create_state(workspace, err) &&
           file_write(AT_FDCWD, workspace_renewal_mark(workspace, &arena),
                      O_CREAT | O_APPEND | O_SYNC, 0600, SPAN("\n"), err);
}

const char *workspace_trust_command(const struct workspace *workspace, struct arena *arena)
{
    if (string_equal(workspace->cwd, workspace->root))
        return "`weir trust`";
    return arena_printf(arena, "`weir trust` in %s", workspace->root);
}

const char *workspace_spell(const struct workspace *workspace, const char *path,
                            struct arena *arena)
{
    return path_spell(arena, path, workspace->root, workspace->home);
}
