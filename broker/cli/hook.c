#include "broker/hook/hook.h"

#include "broker/api/wire.h"
#include "broker/hook/standby.h"
#include "broker/session/registry.h"
#include "common/path.h"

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

static bool enter(const char *folder, struct error *err)
{
    return !folder || chdir(folder) == 0 ||
           fail_errno(err, "cannot enter the agent's folder %s", folder);
}

/* An agent's `cwd` follows its `cd`, and so does the hook's own. So that neither sheds the rules,
 * all starts from the project's folder where the agent names one, and a folder without settings
 * belongs to the nearest one around it that has them. */
static bool find_workspace(struct workspace *workspace, const struct start *start,
                           struct hook *hook, struct error *err)
{
    const char *variable = hook->event.dialect->project_variable;
    const char *project = variable ? getenv(variable) : NULL;
    bool has_flags =
        start->folder || start->flags.config || start->flags.policies.count || start->flags.history;
    const char *folder = project && *project ? project : NULL;
    if (!enter(folder, err))
        return false;
    cleanup_free char *base = has_flags ? getcwd(NULL, 0) : NULL;
    if (!folder && !start->folder && !enter(hook->event.folder, err))
        return false;
    if (!start_find_workspace(workspace, start->folder, start->flags.config, &hook->arena, err))
        return false;
    const char *outer = start->folder ? NULL : start_find_outer_settings(workspace, &hook->arena);
    if (outer && !workspace_find(workspace, outer, &hook->arena, err))
        return false;
    if (base)
        workspace->cwd = arena_string(&hook->arena, base);
    return true;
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
    if (!find_workspace(&workspace, &choice->start, hook, err))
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
