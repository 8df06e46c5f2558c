/* The options that choose a listing's actions, and how many. */
#include "broker/cli/log/log.h"

const struct cli_option *log_filter_options(struct log_filters *filters, struct arena *arena)
{
    const struct cli_option table[] = {
        {"session", "SESSION", "Only this session: its name, the start of its id, or `last`",
         .list = &filters->sessions},
        {"agent", "NAME", "Only this agent", .list = &filters->agents},
        {"action", "KIND", "Only shell, http, net, mcp, tool or fs, or one such as fs:write",
         .list = &filters->actions},
        {"verdict", "VERDICT", "Only allow, deny, held or would-deny", .list = &filters->verdicts},
        {"rule", "ID", "Only what this rule decided", .list = &filters->rules},
        {"since", "TIME", "From then on: 15m, '2 days ago', yesterday, 14:30, 2027-01-31",
         &filters->since},
        {"until", "TIME", "Up to then; a day is included whole", &filters->until},
        {"text", "TEXT", "Only those with this in a command, URL, path or arguments",
         &filters->text},
        {0},
    };
    return arena_copy(arena, table, 1, sizeof table);
}

bool log_filters_select(const struct log_filters *filters, struct selection *selection,
                        struct arena *arena, struct error *err)
{
    struct log_filters typed = *filters;
    *selection = (struct selection){0};
    for (const struct cli_option *option = log_filter_options(&typed, arena); option->name;
         option++) {
        struct string_list values =
            option->list ? *option->list : (struct string_list){option->value, !!*option->value};
        for (size_t i = 0; i < values.count; i++) {
            if (!selection_set(selection, option->name, values.items[i], arena, err))
                return fail_within(err, "--%s", option->name);
        }
    }
    return true;
}

bool log_length_count(const struct log_length *length, int64_t *count, struct error *err)
{
    enum {
        ROWS_ON_A_TERMINAL = 50
    };
    *count = !length->all && isatty(STDOUT_FILENO) ? ROWS_ON_A_TERMINAL : -1;
    return !length->last || (span_to_number(span_of(length->last), 10, count) && !length->all) ||
           fail(err, "--last takes a number of rows, as in --last 20, and does not go with --all");
}
