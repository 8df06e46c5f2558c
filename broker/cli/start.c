#include "broker/cli/start.h"

#include "broker/config/settings.h"
#include "broker/probe.h"
#include "common/fault.h"
#include "common/path.h"
#include "shell-shim/plan.h"

const struct cli_option *start_options(struct start *start, struct arena *arena)
{
    struct config_flags *flags = &start->flags;
    const struct cli_option options[] = {
        {"config", "FILE", "Settings to use in place of the workspace's weir.json", &flags->config},
        {"policy", "FILE", "A policy to use in place of the configured ones; may be repeated",
         .list = &flags->policies},
        {"history", "FILE", "The history to use in place of the workspace's own", &flags->history},
        {"workspace", "FOLDER", "What the command may write (default: the repository's root)",
         &start->folder},
        {"agent", "NAME", "Who is acting, for rules and the log (default: default)", &start->agent},
        {"observe", NULL, "Record what rules on commands and tools would refuse, and allow it",
         .flag = &flags->observe},
        {"image", "PATH[:TAG]", "A root directory, OCI layout or `docker save` archive to run in",
         &flags->image},
        {"isolation", "KIND", "auto, namespaces or vm (default: auto)", &flags->isolation},
        {"accel", "KIND", "kvm, or tcg to emulate the microVM for development", &flags->accel},
        {"cold", NULL, "Boot the microVM afresh, without a template", .flag = &flags->cold},
        {0},
    };
    return arena_copy(arena, options, 1, sizeof options);
}

bool start_find_workspace(struct workspace *workspace, const char *folder, const char *config,
                          struct arena *arena, struct error *err)
{
    return workspace_find(workspace, folder, arena, err) ||
           (!folder && config && !is_fault(err->code) &&
            workspace_find_beside(workspace, config, arena, err));
}

bool start_find_sessions(struct workspace *place, struct arena *arena, struct error *err)
{
    return workspace_find_surroundings(place, arena, err) ||
           (err->code == ENOENT && chdir("/") == 0 &&
            workspace_find_surroundings(place, arena, err));
}

static const char *locate_history(const struct config_flags *flags, const char *folder,
                                  bool must_exist, struct arena *arena, struct error *err)
{
    /* A history that is named needs no workspace, so an auditor can read it from anywhere. */
    cleanup_free char *cwd = getcwd(NULL, 0);
    if (flags->history)
        return path_absolute(arena, cwd ? cwd : "/", flags->history);
    struct workspace workspace;
    const char *path = start_find_workspace(&workspace, folder, flags->config, arena, err)
                           ? config_history(&workspace, flags, arena, err)
                           : NULL;
    if (path && must_exist && access(path, F_OK) < 0 && errno == ENOENT) {
        error_set(err, "nothing has run in %s yet. To read another history, use --history",
                  workspace.root);
        return NULL;
    }
    return path;
}

const char *start_find_history(const struct config_flags *flags, const char *folder,
                               struct arena *arena, struct error *err)
{
    return locate_history(flags, folder, true, arena, err);
}

const char *start_name_history(const struct config_flags *flags, const char *folder,
                               struct arena *arena, struct error *err)
{
    return locate_history(flags, folder, false, arena, err);
}

/* MCP clients strip the environment, so that cannot tell. */
bool start_is_inside_session(void)
{
    return access(TRUST_AUTHORITY_PATH, F_OK) == 0;
}

bool start_has_settings(const char *folder, struct arena *arena)
{
    return probe_access(arena_printf(arena, "%s/" SETTINGS_FILE, folder), F_OK) == 0;
}

const char *start_find_outer_settings(const struct workspace *workspace, struct arena *arena)
{
    if (start_has_settings(workspace->root, arena))
        return NULL;
    for (const char *outer = path_parent(arena, workspace->root);
         !path_below(workspace->home, outer); outer = path_parent(arena, outer)) {
        if (start_has_settings(outer, arena))
            return outer;
    }
    return NULL;
}

/* A subfolder, or a repository that an agent made in one, must not quietly run without the rules of
 * the project around it. */
static bool check_not_nested(const struct workspace *workspace, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *outer = start_find_outer_settings(workspace, &arena);
    return !outer || fail(err,
                          "%s has no weir.json, but lies in %s, which has one. Say which is the "
                          "workspace with --workspace",
                          workspace->root, outer);
}

bool start_load(struct start *start, const struct workspace *workspace, struct config *config,
                struct arena *arena, struct error *err)
{
    bool is_explicit = start->folder || start->flags.config || start->flags.policies.count;
    start->agent = start->agent ?: "default";
    return (is_explicit || check_not_nested(workspace, err)) &&
           config_load(config, workspace, &start->flags, arena, err);
}
