/* Everything that the operator has set for a session: flags, weir.json and the files that it names,
 * each read once, so that the bytes which were checked are the bytes in force. */
#pragma once

#include "broker/command/command.h"
#include "broker/config/input.h"
#include "broker/history/terms.h"
#include "broker/workspace.h"
#include "common/messages/ceilings.h"
#include "common/messages/network.h"
#include "policy-lang/policy.h"

/* NULL or empty where the flag was not given. Paths are as typed. */
struct config_flags {
    const char *config;
    const char *history;
    const char *image;
    const char *isolation;
    const char *accel;
    bool cold;
    bool observe;
    struct string_list policies;
    const struct policy_source *macros; /* in place of the bundled ones; never for a session */
    bool exact_spelling;                /* see spelling_check_exactly */
    bool hypothetical;     /* so a rule that can't be enforced is no error; never for a session */
    bool hides_difference; /* of files that are not trusted */
    bool never_ask;        /* for trust, since stdin is not the user's */
};

enum isolation_kind {
    ISOLATION_AUTO,
    ISOLATION_NAMESPACES,
    ISOLATION_VM,
};

/* All zeroes is the default. */
struct isolation_settings {
    enum isolation_kind kind;
    bool emulate;
    bool cold;              /* use no template */
    struct ceilings limits; /* only those that are set; "none" is one that is asked for as 0 */
};

enum secret_origin {
    SECRET_FROM_ENV,
    SECRET_FROM_FILE,
    SECRET_FROM_COMMAND,
};

struct secret_source {
    enum secret_origin origin;
    const char *where;  /* a variable's name, an absolute path or a line for the shell */
    const char *folder; /* of the file that configures it */
    int64_t ttl;        /* the most seconds for which a command's answer is reused */
};

enum workspace_access {
    WORKSPACE_WRITE,
    WORKSPACE_READ,
    WORKSPACE_NONE,
};

/* How a local MCP server is run. */
struct server_launch {
    struct string_list command; /* empty for a remote one */
    const char *folder;         /* of the file that configures it */
    enum workspace_access workspace;
    bool kept_apart; /* it holds more than the agent, and has not been let run the agent's code */
    struct string_list env_pass;
    struct string_list env_set;
    struct string_list files_read;
    struct string_list files_write;
    struct string_list files_sockets;
};

struct published_port {
    int outside;
    int inside;
};

struct port_list {
    struct published_port *items;
    size_t count;
};

#define BUILT_IN_POLICY "built-in" /* the name of its source */

/* Paths are absolute, with "~" expanded, but links in them are not resolved. */
struct config {
    const char *history;        /* the default lies in the workspace's state */
    const char *image;          /* PATH or PATH:TAG, or NULL for the host's system */
    struct string_list sources; /* every file that was read */
    struct string_list env_pass;
    struct string_list env_set; /* "NAME=value" */
    struct string_list files_read;
    struct string_list files_write;
    struct string_list files_hide; /* patterns; the folder they start from has * ? [ \ escaped */
    struct string_list files_sockets;
    struct isolation_settings isolation;
    unsigned agents;          /* bit N is set if `agents` lists agent_profiles[N] */
    int64_t approval_timeout; /* in seconds, or 0 for the default */
    bool observe;
    bool history_is_flagged; /* the flags chose it, so `weir log` will need to be told */

    struct network_settings network; /* with the proxies of Weir's own environment */
    const char *proxy_fault;         /* what is wrong with one of those, or "" */
    const char *password_file; /* the settings' file if it holds a proxy's password, or NULL */
    struct secret_source *secret_sources; /* one for each of `network.secrets` */
    struct server_launch *launches;       /* one for each of `network.servers` */
    struct span extra_roots;              /* the PEM text of `network.ca` */
    struct port_list publish;

    struct config_flags flags; /* these three are for loading it again */
    struct workspace found_in;
    struct inputs inputs;
    struct policy_source *policy_sources; /* the built-in default if none is named */
    size_t policy_source_count;
    struct policy *policy;
    struct respellings respellings;
    struct grammars *grammars;

    /* These are zero in the agent's. See derived.h. */
    const struct config *whole;
    const struct mcp_server *server;    /* the local one that the sandbox runs, or NULL */
    const struct server_launch *launch; /* of that */
    enum workspace_access workspace;
};

/* Reads, checks and compiles it all. Files found in the workspace must be trusted; if they are not,
 * this shows the difference and asks on a terminal, or fails and names `weir trust`. */
bool config_load(struct config *config, const struct workspace *workspace,
                 const struct config_flags *flags, struct arena *arena,
                 struct error *err) MUST_CHECK;
/* The same whether they are trusted or not, for a command that runs nothing. */
bool config_load_untrusted(struct config *config, const struct workspace *workspace,
                           const struct config_flags *flags, struct arena *arena,
                           struct error *err) MUST_CHECK;
/* For a session that runs under `former`. It asks and prints nothing: if the files are not trusted,
 * it adds how they differ, and fails. Call config_free even then, as after config_compile. */
bool config_load_again(struct config *config, const struct config *former,
                       struct buffer *difference, struct arena *arena,
                       struct error *err) MUST_CHECK;
/* Only the policy and the grammars, from files that have been read. It borrows their text. */
bool config_compile(struct config *config, struct inputs inputs, const struct config_flags *flags,
                    struct arena *arena, struct error *err) MUST_CHECK;
void config_free(struct config *config);

/* Its weir.json, or NULL. */
const struct source *config_settings_file(const struct config *config);

/* Only the history's path, for commands that read it. Asks nothing and compiles nothing. Of a
 * weir.json that differs from the trusted one, it says so on stderr and follows the trusted one. */
const char *config_history(const struct workspace *workspace, const struct config_flags *flags,
                           struct arena *arena, struct error *err);
/* In the same way, only `network` and `secret_sources`. There is nothing to free. */
bool config_network(struct config *config, const struct workspace *workspace,
                    const struct config_flags *flags, struct arena *arena,
                    struct error *err) MUST_CHECK;

/* The policy's files, read but not compiled, and trusted or not. Fails for one that an untrusted
 * weir.json or link puts outside the workspace. */
const struct source *config_policy_files(const struct workspace *workspace,
                                         const struct config_flags *flags, size_t *count,
                                         struct arena *arena, struct error *err);

enum trust_outcome {
    TRUST_NO_FILES,
    TRUST_UNCHANGED,
    TRUST_RECORDED,
};

/* Shows on stdout how the workspace's own files differ from the trusted ones, and trusts them if
 * they load. */
bool config_trust(const struct workspace *workspace, enum trust_outcome *outcome,
                  struct error *err) MUST_CHECK;
