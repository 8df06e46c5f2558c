/* Finds the subcommand that a word names, and runs it. */
#include <stdio.h>

#include "broker/cli/cli.h"
#include "common/text/text.h"

static void print_usage(FILE *out, const char *parent, const struct cli_command *commands)
{
    fprintf(out, "Usage: %s COMMAND [options]\n\n", parent);
    for (const struct cli_command *command = commands; command->name; command++)
        fprintf(out, "  %-9s %s\n", command->name, command->summary);
    fprintf(out, "\n`%s COMMAND --help` lists a command's options.\n", parent);
}

static bool asks_for_help(const char *word)
{
    return word && (string_equal(word, "--help") || string_equal(word, "-h"));
}

bool cli_list_for_help(const char *parent, const struct cli_command *commands, char **argv)
{
    if (asks_for_help(argv[1]))
        print_usage(stdout, parent, commands);
    return asks_for_help(argv[1]);
}

int cli_run_attempt(cli_attempt *attempt, char **argv)
{
    cleanup_arena struct arena arena = {0};
    struct error err;
    int status = attempt(argv, &arena, &err);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout))) {
        error_set_errno(&err, "cannot write the output");
        status = -1;
    }
    if (status >= 0)
        return status;
    report("%s", err.message);
    return EXIT_BAD_INPUT;
}

static const struct cli_command *find_command(const struct cli_command *commands, const char *name)
{
    for (; commands && commands->name; commands++) {
        if (string_equal(name, commands->name))
            return commands;
    }
    return NULL;
}

static void report_unknown(const char *parent, const struct cli_command *commands, const char *name)
{
    struct suggestion nearest = {.word = span_of(name)};
    for (const struct cli_command *command = commands; command->name; command++) {
        if (find_command(command->verbs, name)) {
            report("unknown command '%s'; did you mean `%s %s %s`?", name, parent, command->name,
                   name);
            return;
        }
        suggestion_offer(&nearest, span_of(command->name));
    }
    if (nearest.best.size)
        report("unknown command '%s'; did you mean `%s %.*s`?", name, parent,
               SPAN_ARG(nearest.best));
    else
        report("unknown command '%s'; `%s --help` lists them", name, parent);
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
    if (asks_for_help(name) || string_equal(name, "help")) {
        print_usage(stdout, parent, commands);
        return 0;
    }
    const struct cli_command *command = find_command(commands, name);
    if (command)
        return command->run ? command->run(argv + 1) : cli_run_attempt(command->attempt, argv + 1);
    report_unknown(parent, commands, name);
    return EXIT_BAD_INPUT;
}
