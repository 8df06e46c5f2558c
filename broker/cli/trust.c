#include <stdio.h>

#include "broker/cli/cli.h"
#include "broker/config/config.h"
#include "broker/mcp/review.h"

int cli_trust(char **argv)
{
    static const char *const messages[] = {
        [TRUST_NO_FILES] = "Nothing to trust: this workspace has no weir.json. `weir init` writes "
                           "a starter.",
        [TRUST_UNCHANGED] = "Nothing to trust: weir.json and the files that it names are already "
                            "trusted.",
        [TRUST_RECORDED] = "Trusted.",
    };
    const char *chosen = NULL;
    const struct cli_option options[] = {
        {"workspace", "DIR", "the workspace (default: the repository's root, else .)", &chosen},
        {0},
    };
    const struct cli_syntax syntax = {
        .usage = "weir trust [options]",
        .summary = "Shows what has changed in the workspace's weir.json and the policies and\n"
                   "grammars that it names, and in the definitions of MCP tools, and accepts it\n"
                   "all. It asks no question.",
        .options = options,
    };

    cleanup_arena struct arena arena = {0};
    struct error err;
    struct string_list operands;
    struct workspace workspace;
    enum trust_outcome outcome;
    size_t tools = 0;
    if (!cli_parse(&syntax, argv, &operands, &arena, &err) ||
        !workspace_find(&workspace, chosen, &arena, &err) ||
        !config_trust(&workspace, &outcome, &err) ||
        !review_tools(&workspace, stdout, &tools, &err)) {
        report("%s", err.message);
        return EXIT_BAD_INPUT;
    }
    puts(messages[tools ? TRUST_RECORDED : outcome]);
    return 0;
}
