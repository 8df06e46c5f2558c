#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "broker/cli/cli.h"
#include "common/libraries.h"
#include "common/version.h"

static const struct cli_command subcommands[] = {
    {"run", "Run a command in the sandbox", cli_run},
    {"session", "Start, use or stop a long-lived session", cli_session, .verbs = cli_session_verbs},
    {"mcp", "Guard an MCP server (weir mcp proxy NAME), or offer sandboxes (weir mcp serve)",
     cli_mcp},
    {"hook", "Decide a coding agent's own tools: weir hook claude|codex|gemini", cli_hook},
    {"init", "Write a starter configuration and policy", .attempt = cli_init},
    {"trust", "Accept the workspace's own weir.json and policies", .attempt = cli_trust},
    {"policy", "Check, test, replay, draft or format policies", cli_policy,
     .verbs = cli_policy_verbs},
    {"approve", "Answer the requests that wait for a person", cli_approve},
    {"log", "Show or query the history", cli_log, .verbs = cli_log_verbs},
    {"sanitize", "Disarm the self-loading images and HTML in a text", .attempt = cli_sanitize},
    {"vm", "Build the microVM's guest image: weir vm setup", cli_vm},
    {"doctor", "Check that this machine can run Weir", .attempt = cli_doctor},
    {0},
};

/* Otherwise the history could be opened as descriptor 1, and handed to the sandbox as its stdout.
 */
static bool fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    if (!fill_standard_streams())
        return EXIT_WEIR_FAILED;
    libraries_end_on_faults();
    signal(SIGCHLD, SIG_DFL); /* if the parent ignored it, no child could be waited for */
    if (argc > 1 && string_equal(argv[1], "--version")) {
        puts("weir " WEIR_VERSION);
        return 0;
    }
    if (cli_list_for_help("weir", subcommands, argv)) {
        puts("`weir --version` prints the version.");
        return 0;
    }
    return cli_dispatch("weir", subcommands, argv);
}
