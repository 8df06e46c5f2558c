#include "broker/cli/start.h"
#include "broker/session/session.h"

static bool run(char **argv, int *exit_status, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct start start = {0};
    const struct cli_option *options = start_options(&start, &arena);
    const struct cli_syntax syntax = {"weir run [options] -- COMMAND [ARGUMENT...]",
                                      "Runs a command in the sandbox, and exits with its status: "
                                      "126 if it is refused, 127 if it\n"
                                      "is not found, 125 if Weir fails.",
                                      options,
                                      1,
                                      SIZE_MAX,
                                      .operands_end_options = true};

    CLEANUP(config_free) struct config config = {0};
    struct string_list command;
    struct workspace workspace;
    return cli_parse(&syntax, argv, &command, &arena, err) &&
           workspace_find(&workspace, start.folder, &arena, err) &&
           start_load(&start, &workspace, &config, &arena, err) &&
           session_run(&(struct session_options){&workspace, &config, start.agent,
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
