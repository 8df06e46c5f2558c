/* `weir run`: one session for one command. */
#include "broker/cli/start.h"
#include "broker/session/resident.h"

static bool run(char **argv, int *exit_status, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct start start = {0};
    const char *name = NULL;
    const struct cli_option own[] = {
        {"name", "NAME", "Let `weir session` and the API reach it by this name", &name},
        START_REVIEW_OPTION(start),
        {0},
    };
    const struct cli_option *options = cli_join_options(start_options(&start, &arena), own, &arena);
    const struct cli_syntax syntax = {"weir run [options] -- COMMAND [ARGUMENT...]",
                                      "Runs a command in the sandbox, and exits with its status: "
                                      "126 if it is refused, 127 if it\n"
                                      "is not found, 125 if Weir fails, 124 at limits.time.",
                                      options,
                                      1,
                                      SIZE_MAX,
                                      .operands_end_options = true};

    CLEANUP(config_free) struct config config = {0};
    struct string_list command;
    struct workspace workspace;
    CLEANUP(shim_dismiss) struct shim shim = {0};
    if (!cli_parse(&syntax, argv, &command, &arena, err))
        return false;
    /* If this fails, the session tries again, and says why. */
    if (!start.review)
        session_fork_shim(&shim, err);
    if (!workspace_find(&workspace, start.folder, &arena, err) ||
        !start_load(&start, &workspace, &config, &arena, err))
        return false;
    const struct session_options session = {&workspace,
                                            &config,
                                            start.agent,
                                            (char *const *)command.items,
                                            .review = start.review,
                                            .is_nameless = !name,
                                            .shim = &shim};
    return name || start.review ? session_run_named(&session, name, exit_status, err)
                                : session_run(&session, exit_status, err);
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
