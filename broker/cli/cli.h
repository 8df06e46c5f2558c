/* The subcommands of `weir`, and the option parser that they share. */
#pragma once

#include "broker/command/command.h"
#include "broker/workspace.h"

/* Exit statuses of every subcommand but `run`. */
enum {
    EXIT_NEGATIVE = 1,
    EXIT_BAD_INPUT = 2,
};

/* Exactly one of `value`, `list` and `flag` is set. A table ends with an entry without a name. */
struct cli_option {
    const char *name;        /* without the dashes */
    const char *placeholder; /* for the value, in the help */
    const char *help;
    const char **value;
    struct string_list *list;
    bool *flag;
};

struct cli_syntax {
    const char *usage;   /* "weir log [options]" */
    const char *summary; /* a sentence or two for --help */
    const struct cli_option *options;
    size_t min_operands;
    size_t max_operands;
    bool operands_end_options; /* the first operand and all after it are operands */
};

/* A table with the entries of both. */
const struct cli_option *cli_join_options(const struct cli_option *first,
                                          const struct cli_option *second, struct arena *arena);

/* Parses what follows argv[0]. `operands` ends with a NULL. --help prints the help and exits. */
bool cli_parse(const struct cli_syntax *syntax, char **argv, struct string_list *operands,
               struct arena *arena, struct error *err) MUST_CHECK;

/* A command takes the words from its own name on, and returns the exit status. An attempt may
 * instead return -1, to have `err` reported as bad input. So is output that cannot be written. */
typedef int cli_attempt(char **argv, struct arena *arena, struct error *err);
int cli_run_attempt(cli_attempt *attempt, char **argv);

/* Exactly one of `run` and `attempt` is set. A table ends with an entry without a name. */
struct cli_command {
    const char *name;
    const char *summary;
    int (*run)(char **argv);
    cli_attempt *attempt;
    const struct cli_command *verbs; /* to suggest it when one is typed without it; or NULL */
};

/* Runs the one that argv[1] names. `parent` is what the user typed before it: "weir policy". */
int cli_dispatch(const char *parent, const struct cli_command *commands, char **argv);
/* If argv[1] asks for help, lists the commands and returns true. The man pages and completions are
 * made from these lists and from cli_parse's: see packaging/reference. */
bool cli_list_for_help(const char *parent, const struct cli_command *commands, char **argv);

/* The subcommands. */
int cli_run(char **argv);
int cli_session(char **argv);
int cli_session_exec(char **argv);
int cli_mcp(char **argv);
int cli_hook(char **argv);
int cli_policy(char **argv);
int cli_approve(char **argv);
int cli_log(char **argv);
int cli_vm(char **argv);
cli_attempt cli_init, cli_trust, cli_doctor, cli_sanitize;
extern const struct cli_command cli_session_verbs[], cli_policy_verbs[], cli_log_verbs[];

/* Verbs of `weir session`. */
cli_attempt cli_session_diff, cli_session_apply, cli_session_discard, cli_session_snapshot,
    cli_session_snapshots, cli_session_restore, cli_session_fork;
/* What `weir session stop` does. It returns as they do. */
int cli_session_stop(const char *state_root, const char *name, struct error *err);

/* The verbs of `weir policy`. */
cli_attempt cli_policy_check, cli_policy_learn, cli_policy_test, cli_policy_replay, cli_policy_eval,
    cli_policy_fmt, cli_policy_schema;

bool cli_mcp_serve(char **argv, struct error *err) MUST_CHECK;

/* What `weir vm setup` does. `output` is as typed, or NULL, and `packages` are absolute. */
bool cli_vm_setup(const struct workspace *place, const char *output, struct string_list packages,
                  struct error *err) MUST_CHECK;
