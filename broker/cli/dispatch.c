#include <stdio.h>

#include "broker/cli/cli.h"
#include "common/text.h"

static void print_usage(FILE *out, const char *parent, const struct cli_command *commands)
{
    fprintf(out, "Usage: %s COMMAND [options]\n\n", parent);
    for (const struct cli_command *command = commands; command->name; command++)
        fprintf(out, "  %-9s %s\n", command->name, command->summary);
    fprintf(out, "\n`%s COMMAND --help` lists a command's options.\n", parent);
}

bool cli_list_for_help(const char *parent, const struct cli_command *commands, char **argv)
{
    bool is_asked = argv[1] && string_is_among(argv[1], (const char *[]){"--help", "-h", NULL});
    if (is_asked)
        print_usage(stdout, parent, commands);
    return is_asked;
}

static int run_command(const struct cli_command *command, char **argv)
{
    if (command->run)
        return command->run(argv);
    cleanup_arena struct arena arena = {0};
    struct error err;
    int status = command->attempt(argv, &arena, &err);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout))) {
        error_set_errno(&err, "cannot write the output");
        status = -1;
    }
    if (status >= 0)
        return status;
    report("%s", err.message);
    return EXIT_BAD_INPUT;
}

int cli_dispatch(const char *parent, const struct cli_command *commands, char **argv)
{
    const char *name = argv[0] ? argv[1] : NULL;
    if (!name) {
        print_usage(stderr, parent, commands);
        return EXIT_BAD_INPUT;
    }
    if (string_equal(name, "help") && argv[2] && !string_equal(argv[2], "help"))
        return cli_dispatch(parent, commands, (char *[]){argv[0], argv[2], "--help", NULL});
    if (string_equal(name, "--help") || string_equal(name, "-h") || string_equal(name, "help")) {
        print_usage(stdout, parent, commands);
        return 0;
    }
    struct suggestion nearest = {.word = span_of(name)};
    for (const struct cli_command *command = commands; command->name; command++) {
        if (string_equal(name, command->name))
            return run_command(command, argv + 1);
        suggestion_offer(&nearest, span_of(command->name));
    }
    if (nearest.best.size)
        report("unknown command '%s'; did you mean `%s %.*s`?", name, parent,
               SPAN_ARG(nearest.best));
    else
        report("unknown command '%s'; `%s --help` lists them", name, parent);
    return EXIT_BAD_INPUT;
}
