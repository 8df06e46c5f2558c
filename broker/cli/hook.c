/* `weir hook` outside a sandbox: finds the session that decides. */
#include "broker/hook/hook.h"

#include "broker/api/wire.h"
#include "broker/hook/standby.h"
#include "broker/probe.h"
#include "broker/session/registry.h"

enum {
    DEFAULT_IDLE_SECONDS = 30 * 60,
    MOST_IDLE_SECONDS = 7 * 24 * 3600,
};

struct choice {
    struct start start;
    const char *session;
    const char *idle;
};

static int connect_named(const struct choice *choice, struct arena *arena, struct error *err)
{
    const struct start *start = &choice->start;
    if (start->flags.config || start->flags.policies.count || start->flags.history ||
        start->folder || choice->idle) {
        error_set(err, "a session has its own settings; give --session only --agent and --timeout");
        return -1;
    }
    struct workspace place;
    return workspace_find_surroundings(&place, arena, err)
               ? registry_connect(place.state_root, choice->session, err)
               : -1;
}

/* A folder without settings belongs to the nearest one around it that has them. */
static bool find_from(const char *folder, struct workspace *workspace, const struct start *start,
                      struct arena *arena, struct error *err)
{
    if (chdir(folder) < 0)
        return fail_errno(err, "cannot enter the agent's folder %s", folder);
    if (!start_find_workspace(workspace, start->folder, start->flags.config, arena, err))
        return false;
    const char *outer = start->folder ? NULL : start_find_outer_settings(workspace, arena);
    return !outer || workspace_find(workspace, outer, arena, err);
}

/* The event's folder follows the agent's `cd`, so it counts only where the agent names no project.
 * Even then, it does not take a call away from the settings of the hook's own folder. */
static bool find_workspace(struct workspace *workspace, const struct start *start,
                           struct hook *hook, struct error *err)
{
    struct arena *arena = &hook->arena;
    const char *variable = hook->event.dialect->project_variable;
    const char *project = variable ? getenv(variable) : NULL;
    if (project && *project)
        return find_from(project, workspace, start, arena, err);
    cleanup_free char *cwd = getcwd(NULL, 0);
    if (!cwd)
        probe_failed(errno, ".");
    const char *folder = hook->event.folder;
    if (start->folder || !folder || (cwd && string_equal(folder, cwd)))
        return find_from(".", workspace, start, arena, err);

    bool found = find_from(folder, workspace, start, arena, err);
    struct workspace own;
    struct error own_failure;
    bool only_flags_have_rules = (start->flags.config || start->flags.policies.count) &&
                                 !(found && start_has_settings(workspace->root, arena));
    bool found_own = cwd && find_from(cwd, &own, start, arena, &own_failure);
    if (cwd && !found_own)
        probe_failed(own_failure.code, cwd);
    if (found_own && (start_has_settings(own.root, arena) || only_flags_have_rules)) {
        *workspace = own;
        found = true;
    }
    if (cwd)
        workspace->cwd = arena_string(arena, cwd); /* from which the flags' paths start */
    return found;
}

static int connect_outside(struct hook *hook, void *context, struct error *err)
{
    struct choice *choice = context;
    if (choice->session)
        return connect_named(choice, &hook->arena, err);
    int64_t idle = DEFAULT_IDLE_SECONDS;
    if (choice->idle &&
        (!span_to_number(span_of(choice->idle), 10, &idle) || !idle || idle > MOST_IDLE_SECONDS)) {
        error_set(err, "--idle takes whole seconds from 1 to %d", MOST_IDLE_SECONDS);
        return -1;
    }
    struct workspace workspace;
    if (!find_workspace(&workspace, &choice->start, hook, err) || !probes_were_sound(err))
        return -1;
    struct standby standby = {&choice->start, &workspace, (int)idle, &hook->arena};
    return hook->event.moment == BEFORE_TOOL ? standby_connect(&standby, err)
                                             : standby_connect_if_running(&standby, err);
}

int cli_hook(char **argv)
{
    if (start_is_inside_session())
        return hook_run_inside(argv);
    struct choice choice = {0};
    struct config_flags *flags = &choice.start.flags;
    const struct cli_option options[] = {
        {"session", "NAME", "The long-lived session that decides (default: one of the hook's own)",
         &choice.session},
        {"config", "FILE", "Settings to use in place of the workspace's weir.json", &flags->config},
        {"policy", "FILE", "A policy to use in place of the configured ones; may be repeated",
         .list = &flags->policies},
        {"history", "FILE", "The history to use in place of the workspace's own", &flags->history},
        {"workspace", "FOLDER", "Whose rules apply (default: the agent's project)",
         &choice.start.folder},
        {"agent", "NAME", "Who is acting, for rules and the log", &choice.start.agent},
        {"idle", "SECONDS", "End the hook's own session after this long unused (default: 1800)",
         &choice.idle},
        {0},
    };
    return hook_run(argv, &(struct hook_route){options, connect_outside, &choice,
                                               &choice.start.agent, API_MOST_MESSAGE_BYTES});
}
