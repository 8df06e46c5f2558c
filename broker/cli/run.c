#include "broker/cli/cli.h"
#include "broker/session/session.h"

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
