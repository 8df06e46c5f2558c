/* `weir mcp serve`: its options. */
#include "broker/cli/start.h"
#include "broker/serve/server.h"

struct limit {
    const char *name;
    const char *help;
    int64_t *value; /* which starts as the default */
    int64_t least, most;
    const char *typed;
};

static bool read_limit(const struct limit *limit, struct error *err)
{
    return !limit->typed ||
           (span_to_number(span_of(limit->typed), 10, limit->value) &&
            *limit->value >= limit->least && *limit->value <= limit->most) ||
           fail(err, "--%s takes a whole number from %lld to %lld", limit->name,
                (long long)limit->least, (long long)limit->most);
}

static bool parse(char **argv, struct start *start, struct server *server, struct arena *arena,
                  struct error *err)
{
    enum {
        YEAR = 365 * 24 * 3600
    };
    struct serve_limits *set = &server->limits;
    *set = (struct serve_limits){4, 300, 50000, 1800};
    struct limit limits[] = {
        {"max-sandboxes", "How many there may be at once", &set->sandboxes, 1, 200},
        {"max-seconds", "How long a command may run", &set->command_seconds, 1, YEAR},
        {"max-output", "How many bytes a call returns", &set->output_bytes, 100, 4 << 20},
        {"max-idle", "How many seconds a sandbox may go unused", &set->idle_seconds, 1, YEAR},
    };
    struct cli_option own[COUNT_OF(limits) + 2] = {
        {"share-workspace", NULL, "Give each sandbox the workspace, not an empty scratch folder",
         .flag = &server->shares_workspace}};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        own[i + 1] = (struct cli_option){
            limits[i].name, "N",
            arena_printf(arena, "%s (default: %lld)", limits[i].help, (long long)*limits[i].value),
            &limits[i].typed};
    const struct cli_syntax syntax = {
        "weir mcp serve [options]",
        "Speaks MCP on stdin and stdout, with tools that make sandboxes and run code in them, all\n"
        "under these options. They end when stdin does. Exits 125 if Weir fails.",
        cli_join_options(own, start_options(start, arena), arena)};
    struct string_list none;
    bool parsed = cli_parse(&syntax, argv, &none, arena, err);
    for (size_t i = 0; parsed && i < COUNT_OF(limits); i++)
        parsed = read_limit(&limits[i], err);
    return parsed;
}

/* Scratch sandboxes need a workspace only for its settings and history, so a stand-in will do. */
static bool find_workspace(const struct start *start, bool is_shared, struct workspace *workspace,
                           struct arena *arena, struct error *err)
{
    if (start_find_workspace(workspace, start->folder, start->flags.config, arena, err))
        return true;
    return !is_shared && !start->folder && !start->flags.config &&
           workspace_find_beside(workspace, "/dev/null", arena, err);
}

bool cli_mcp_serve(char **argv, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct start start = {.flags.never_ask = true};
    struct server server = {0};
    if (!parse(argv, &start, &server, &arena, err))
        return false;
    if (start_is_inside_session())
        return fail(err, "this is already a sandbox, and it cannot make others. Run commands here "
                         "directly, or have an MCP client outside it start `weir mcp serve`");
    struct workspace workspace;
    CLEANUP(config_free) struct config config = {0};
    if (!find_workspace(&start, server.shares_workspace, &workspace, &arena, err) ||
        !start_load(&start, &workspace, &config, &arena, err))
        return false;
    server.options = &(struct session_options){&workspace, &config, start.agent};
    return server_run(&server, err);
}
