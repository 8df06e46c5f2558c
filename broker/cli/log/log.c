#include "broker/cli/log/log.h"

#include "broker/cli/start.h"

const struct cli_option *log_source_options(struct log_source *source, struct arena *arena)
{
    const struct cli_option table[] = {
        {"history", "FILE", "The history to read (default: the workspace's)",
         .list = &source->histories},
        {"workspace", "FOLDER", "The workspace whose history to read", &source->workspace},
        {"config", "FILE", "The settings that name the history", &source->config},
        {0},
    };
    return memcpy(arena_new(arena, struct cli_option, COUNT_OF(table)), table, sizeof table);
}

const char *log_source_path(const struct log_source *source, struct arena *arena, struct error *err)
{
    if (source->histories.count > 1) {
        error_set(err, "this command takes one history at a time; give --history once");
        return NULL;
    }
    const struct config_flags flags = {
        .config = source->config,
        .history = source->histories.count ? source->histories.items[0] : NULL};
    return start_find_history(&flags, source->workspace, arena, err);
}

int cli_log(char **argv)
{
    static const struct cli_command verbs[] = {
        {"show", "List the recorded actions (the default)", .attempt = cli_log_show},
        {"why", "Explain the verdict on an action", .attempt = cli_log_why},
        {"sql", "Run a read-only SQL query", .attempt = cli_log_sql},
        {0},
    };
    if (argv[1] && argv[1][0] != '-')
        return cli_dispatch("weir log", verbs, argv);
    argv[0] = "show";
    return cli_dispatch("weir log", verbs, argv - 1);
}
