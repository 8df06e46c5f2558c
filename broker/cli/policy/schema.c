/* `weir policy schema`: prints what policies are written against. */
#include "broker/cli/cli.h"
#include "common/file.h"
#include "policy-lang/engine.h"
#include "policy-lang/schemas/schemas.h"

int cli_policy_schema(char **argv, struct arena *arena, struct error *err)
{
    bool events = false, json = false, macros = false;
    const struct cli_option options[] = {
        {"json", NULL, "Print it in Cedar's JSON form", .flag = &json},
        {"events", NULL, "Print the events instead, as a Dogwood event schema", .flag = &events},
        {"bundled-macros", NULL, "Print the bundled macros instead", .flag = &macros},
        {0},
    };
    const struct cli_syntax syntax = {"weir policy schema [--json | --events | --bundled-macros]",
                                      "Prints Weir's actions and their fields as a Cedar schema.",
                                      options};
    struct string_list operands;
    if (!cli_parse(&syntax, argv, &operands, arena, err))
        return -1;
    if (events + json + macros > 1) {
        error_set(err, "give only one of --json, --events and --bundled-macros; events and macros "
                       "have no JSON form");
        return -1;
    }
    cleanup_buffer struct buffer text = {0};
    if (events)
        vocabulary_add_events(&text);
    else if (json)
        vocabulary_add_json(&text);
    else if (!macros)
        vocabulary_add_cedar(&text);
    return fd_write_all(STDOUT_FILENO, macros ? policy_bundled_macros().text : buffer_span(&text),
                        err)
               ? 0
               : -1;
}
