#include "broker/cli/cli.h"
#include "broker/session/session.h"
#include "common/path.h"

static bool has_settings(const char *folder, struct arena *arena)
{
    return access(arena_printf(arena, "%s/weir.json", folder), F_OK) == 0;
}

/* A subfolder, or a repository that an agent made in one, must not quietly run without the rules of
 * the project around it. */
static bool check_not_nested(const struct workspace *workspace, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    if (has_settings(workspace->root, &arena))
        return true;
    for (const char *outer = path_parent(&arena, workspace->root);
         !path_below(workspace->home, outer); outer = path_parent(&arena, outer)) {
        if (has_settings(outer, &arena))
            return fail(err,
                        "%s has no weir.json, but lies in %s, which has one. Say which is the "
                        "workspace with --workspace",
                        workspace->root, outer);
    }
    return true;
}

static bool run(char **argv, int *exit_status, struct error *err)
{
    struct config_flags flags = {0};
    const char *folder = NULL, *agent = NULL;
    const struct cli_option options[] = {
        {"config", "FILE", "Settings to use in place of the workspace's weir.json", &flags.config},
        {"policy", "FILE", "A policy to use in place of the configured ones; may be repeated",
         .list = &flags.policies},
        {"history", "FILE", "The history to use in place of the workspace's own", &flags.history},
        {"workspace", "FOLDER", "What the command may write (default: the repository's root)",
         &folder},
        {"agent", "NAME", "Who is acting, for rules and the log (default: default)", &agent},
        {"isolation", "KIND", "auto or namespaces", &flags.isolation},
        {0},
    };
    const struct cli_syntax syntax = {"weir run [options] -- COMMAND [ARGUMENT...]",
                                      "Runs a command in the sandbox, and exits with its status: "
                                      "126 if it is refused, 127 if it\n"
                                      "is not found, 125 if Weir fails.",
                                      options,
                                      1,
                                      SIZE_MAX,
                                      .operands_end_options = true};

    cleanup_arena struct arena arena = {0};
    CLEANUP(config_free) struct config config = {0};
    struct string_list command;
    struct workspace workspace;
    return cli_parse(&syntax, argv, &command, &arena, err) &&
           workspace_find(&workspace, folder, &arena, err) &&
           (folder || flags.config || flags.policies.count || check_not_nested(&workspace, err)) &&
           config_load(&config, &workspace, &flags, &arena, err) &&
           session_run(&(struct session_options){&workspace, &config, agent ? agent : "default",
                                                 (char *const *)command.items},
                       exit_status, err);
}

int cli_run(char **argv)
{
    int exit_status;
    struct error err;
    if (run(argv, &exit_status, &err))
        return exit_status;
    report("%s", err.message);
    return EXIT_WEIR_FAILED;
}
