/* `weir mcp proxy`, inside a session or on its own. */
#include "broker/cli/start.h"
#include "broker/config/derived.h"
#include "broker/config/keys/servers.h"
#include "broker/mcp/relay.h"
#include "broker/session/session.h"
#include "broker/view/named_files.h"
#include "common/text/text.h"

#define PROXY_USAGE "weir mcp proxy NAME [options]"
#define USAGE PROXY_USAGE "\n       weir mcp serve [options]"

static bool has_options(const struct cli_option *options)
{
    for (; options->name; options++) {
        if ((options->list && options->list->count) || (options->flag && *options->flag) ||
            (options->value && *options->value))
            return true;
    }
    return false;
}

static bool find_workspace(const struct start *start, struct workspace *workspace,
                           struct arena *arena, struct error *err)
{
    if (start_find_workspace(workspace, start->folder, start->flags.config, arena, err))
        return true;
    if (!start->folder && !start->flags.config)
        error_append(err, ", or give the MCP client's entry --config and the path of a weir.json");
    return false;
}

static bool fail_unknown(const struct config *config, const struct workspace *workspace,
                         const char *name, struct error *err)
{
    struct suggestion nearest = {.word = span_of(name)};
    cleanup_buffer struct buffer known = {0};
    VEC_EACH (server, &config->network.servers) {
        suggestion_offer(&nearest, span_of(server->name));
        buffer_printf(&known, "%s%s", known.size ? ", " : "", server->name);
    }
    error_set(err, "no MCP server is named %s; ", name);
    if (nearest.best.size)
        error_append(err, "did you mean %.*s?", SPAN_ARG(nearest.best));
    else if (known.size)
        error_append(err, "\"mcp\" in the configuration has %s", known.data);
    else
        error_append(err, "add it to \"mcp\" in the weir.json of %s, or name another with --config",
                     workspace->root);
    return false;
}

static bool run_alone(struct start *start, char *const *argv, int *exit_status, struct arena *arena,
                      struct error *err)
{
    struct workspace workspace;
    CLEANUP(config_free) struct config config = {0};
    start->flags.never_ask = true;
    if (start->flags.image)
        return fail(err, "MCP servers run on this machine's own system; remove --image");
    if (!find_workspace(start, &workspace, arena, err) ||
        !start_load(start, &workspace, &config, arena, err))
        return false;
    const struct mcp_server *server = server_named(&config.network, argv[0]);
    if (!server)
        return fail_unknown(&config, &workspace, argv[0], err);
    const struct server_launch *launch = &config.launches[server - config.network.servers.items];
    CLEANUP(view_free) struct view writers = view_of_writers(&workspace, &config, launch, arena);
    struct config own = config_for_relay(&config);
    return server_check_apart(&writers, server->name, launch, err) &&
           session_run(&(struct session_options){&workspace, &own, start->agent, argv, relay_run},
                       exit_status, err);
}

static bool proxy(char **argv, int *exit_status, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct start start = {0};
    const struct cli_syntax syntax = {
        argv[1] ? PROXY_USAGE : USAGE,
        "Speaks MCP on stdin and stdout for the server of that name in weir.json, with each call\n"
        "decided by the policy. Inside a session it takes no options. Exits 125 if Weir fails.",
        start_options(&start, &arena), 2, 2};
    struct string_list operands;
    if (argv[1] && *argv[1] != '-' && !string_equal(argv[1], "proxy"))
        return fail(err, "unknown command 'mcp %s'\nUsage: " USAGE, argv[1]);
    if (!cli_parse(&syntax, argv, &operands, &arena, err))
        return false;
    if (!string_equal(operands.items[0], "proxy"))
        return fail(err, "unknown command 'mcp %s'\nUsage: " USAGE, operands.items[0]);
    char *const *name = (char *const *)operands.items + 1;
    if (!is_server_name(*name))
        return fail(err, "no MCP server is named '%.100s'; " SERVER_NAME_RULE, *name);
    if (!start_is_inside_session())
        return run_alone(&start, name, exit_status, &arena, err);
    if (has_options(syntax.options))
        return fail(err,
                    "inside a session, that session's settings apply; run `weir mcp proxy %s` "
                    "with no options",
                    *name);
    *exit_status = relay_run(name);
    return true;
}

int cli_mcp(char **argv)
{
    /* Only for the help: an MCP client must see 125 for any mistake, and cli_dispatch gives 2. */
    static const struct cli_command verbs[] = {
        {"proxy", "Stand in for a configured MCP server, and decide its calls"},
        {"serve", "Offer sandboxes to an MCP client"},
        {0},
    };
    if (cli_list_for_help("weir mcp", verbs, argv))
        return 0;
    int exit_status = EXIT_WEIR_FAILED;
    struct error err;
    bool serves = argv[1] && string_equal(argv[1], "serve");
    if (serves ? cli_mcp_serve(argv + 1, &err) : proxy(argv, &exit_status, &err))
        return serves ? 0 : exit_status;
    report("%s", err.message);
    return EXIT_WEIR_FAILED;
}
