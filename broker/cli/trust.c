/* `weir trust`: accepts the workspace's own files, and changed MCP tools. */
#include <stdio.h>

#include "broker/cli/reports.h"
#include "broker/cli/start.h"
#include "broker/mcp/review.h"

int cli_trust(char **argv, struct arena *arena, struct error *err)
{
    static const char *const messages[] = {
        [TRUST_NO_FILES] = "Nothing to trust: this workspace has no weir.json. `weir init` writes "
                           "a starter.",
        [TRUST_UNCHANGED] = "Nothing to trust: weir.json and the files that it names are already "
                            "trusted.",
        [TRUST_RECORDED] = "Trusted.",
    };
    const char *chosen = NULL, *config = NULL;
    const struct cli_option options[] = {
        {"workspace", "FOLDER", "The workspace (default: the repository's root, else .)", &chosen},
        {"config", "FILE", "As given to `weir mcp proxy`; only the tools are accepted", &config},
        {0},
    };
    const struct cli_syntax syntax = {
        .usage = "weir trust [options]",
        .summary = "Shows what has changed in the workspace's weir.json and the policies and\n"
                   "grammars that it names, and in the definitions of MCP tools, and accepts it\n"
                   "all. It asks no question.",
        .options = options,
    };

    struct string_list operands;
    struct workspace workspace;
    enum trust_outcome outcome = TRUST_NO_FILES;
    size_t tools = 0;
    if (!cli_parse(&syntax, argv, &operands, arena, err) ||
        !start_find_workspace(&workspace, chosen, config, arena, err) ||
        (!config && !config_trust(&workspace, &outcome, err)) ||
        !review_tools(&workspace, stdout, &tools, err))
        return -1;
    if (config && !tools)
        say(0, "Nothing to trust: no MCP tool has changed in the workspace %s.", workspace.root);
    else
        puts(messages[tools ? TRUST_RECORDED : outcome]);
    return 0;
}
