#include "broker/cli/log/log.h"

#include <signal.h>
#include <stdio.h>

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
    return arena_copy(arena, table, 1, sizeof table);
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

const struct cli_option *log_sources_options(struct log_source *source, struct arena *arena)
{
    const struct cli_option table[] = {
        {"history", "PATH", "A history, or a folder of them; repeatable (default: the workspace's)",
         .list = &source->histories},
        {"all-histories", NULL, "Those of all your workspaces", .flag = &source->is_every},
        {0},
    };
    return cli_join_options(table, log_source_options(source, arena) + 1, arena);
}

bool log_sources_open(const struct log_source *source, struct shelf *shelf, struct arena *arena,
                      struct error *err)
{
    size_t named = source->histories.count;
    size_t count = named ?: !source->is_every || source->workspace || source->config;
    shelf->places = (struct string_list){arena_new(arena, const char *, count + 1), count};
    for (size_t i = 0; i < count; i++) {
        const struct config_flags flags = {.config = source->config,
                                           .history = named ? source->histories.items[i] : NULL};
        shelf->places.items[i] = (shelf->waits ? start_name_history : start_find_history)(
            &flags, source->workspace, arena, err);
        if (!shelf->places.items[i])
            return false;
    }
    struct workspace place = {0};
    if (source->is_every && !workspace_find_surroundings(&place, arena, err))
        return false;
    shelf->state_root = place.state_root;
    return shelf_scan(shelf, err);
}

const struct cli_command cli_log_verbs[] = {
    {"show", "List the recorded actions (the default)", .attempt = cli_log_show},
    {"sessions", "List the recorded sessions", .attempt = cli_log_sessions},
    {"why", "Explain the verdict on an action", .attempt = cli_log_why},
    {"ui", "Serve a live page of it to your browser", .attempt = cli_log_ui},
    {"sql", "Run a read-only SQL query", .attempt = cli_log_sql},
    {"export", "Write the history as a file, or send it to a collector", .attempt = cli_log_export},
    {"verify", "Check that the history has not been tampered with", .attempt = cli_log_verify},
    {"head", "Print a word to keep elsewhere and verify against", .attempt = cli_log_head},
    {"key", "Print the public key that verifies your seals", .attempt = cli_log_key},
    {"prune", "Drop old records that no rule needs", .attempt = cli_log_prune},
    {0},
};

int cli_log(char **argv)
{
    signal(SIGPIPE, SIG_DFL); /* a reader that has had enough is no error */
    if (cli_list_for_help("weir log", cli_log_verbs, argv))
        putchar('\n'); /* the default verb's options follow */
    if (argv[1] && span_to_number(span_of(argv[1]), 10, &(int64_t){0})) {
        report("for the action %s, run `weir log why %s`; for that many, `weir log --last %s`",
               argv[1], argv[1], argv[1]);
        return EXIT_BAD_INPUT;
    }
    if (argv[1] && argv[1][0] != '-')
        return cli_dispatch("weir log", cli_log_verbs, argv);
    return cli_run_attempt(cli_log_show, argv);
}
