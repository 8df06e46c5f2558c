/* The variables that a sandbox starts with. */
#include "broker/view/layout.h"

#include <fcntl.h>

#include "broker/view/agents.h"
#include "broker/view/image.h"
#include "broker/view/network.h"
#include "broker/view/servers.h"
#include "common/fault.h"
#include "common/order.h"

/* These say who and where the user is, and how to show text. */
static const char *const of_the_user[] = {"USER", "LOGNAME", "TERM", "COLORTERM", "NO_COLOR", "TZ"};

/* These choose among the host's toolchains and locales, which an image lacks. */
static const char *const of_the_system[] = {
    "PATH",        "SHELL",         "LANG",        "LANGUAGE",      "LC_ALL",
    "LC_COLLATE",  "LC_CTYPE",      "LC_MESSAGES", "LC_MONETARY",   "LC_NUMERIC",
    "LC_TIME",     "JAVA_HOME",     "GOROOT",      "RUSTUP_HOME",   "RUSTUP_TOOLCHAIN",
    "PYENV_ROOT",  "PYENV_VERSION", "RBENV_ROOT",  "RBENV_VERSION", "NVM_DIR",
    "VIRTUAL_ENV", "CONDA_PREFIX",
};

/* Each of these replaces a program's own roots, so it names the file that has the host's too. */
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "HTTPLIB2_CA_CERTS",
    "CONDA_SSL_VERIFY",
    "CARGO_HTTP_CAINFO",
    "HEX_CACERTS_PATH",
    "AWS_CA_BUNDLE",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
};

#define JAVA_VARIABLE "JAVA_TOOL_OPTIONS"
#define JAVA_TRUST "-Djavax.net.ssl.trustStore=" TRUST_JAVA_PATH

struct variable {
    struct span name;
    char *entry; /* NAME=value */
};

struct environment {
    struct arena *arena;
    VEC(struct variable *) variables; /* in the order in which they were first set */
    void *by_name;                    /* a tree of the same */
};

static int order_variables(const void *first, const void *second)
{
    const struct variable *a = first, *b = second;
    return span_compare(a->name, b->name);
}

/* NULL unless it is set. */
static const char *value_of(const struct environment *environment, const char *name)
{
    struct variable wanted = {span_of(name)};
    struct variable **found = tfind(&wanted, &environment->by_name, order_variables);
    return found ? (*found)->entry + wanted.name.size + 1 : NULL;
}

static void put(struct environment *environment, char *entry)
{
    struct variable *added = arena_new(environment->arena, struct variable, 1);
    *added = (struct variable){{entry, strcspn(entry, "=")}, entry};
    struct variable **present = tsearch(added, &environment->by_name, order_variables);
    if (!present)
        exit_out_of_memory();
    if (*present == added)
        vec_push(&environment->variables, added);
    (*present)->entry = entry;
}

static void set(struct environment *environment, const char *name, const char *value)
{
    put(environment, arena_printf(environment->arena, "%s=%s", name, value));
}

static void pass(struct environment *environment, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *value = getenv(names[i]);
        if (value)
            set(environment, names[i], value);
    }
}

static void add_image(struct environment *environment, const struct view *view)
{
    set(environment, "SHELL", image_shell(view));
    set(environment, "LANG", "C.UTF-8");
    VEC_EACH (entry, &view->image->env)
        put(environment, arena_string(view->arena, *entry));
    set(environment, "PATH", image_search_path(view));
}

static void add_trust(struct environment *environment)
{
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++)
        set(environment, bundle_variables[i], TRUST_BUNDLE_PATH);
    set(environment, "NODE_EXTRA_CA_CERTS", TRUST_AUTHORITY_PATH);
    set(environment, "DENO_CERT", TRUST_AUTHORITY_PATH);
}

/* The user's own options come after, and so win. */
static void add_java_trust(struct environment *environment)
{
    const char *own = value_of(environment, JAVA_VARIABLE);
    set(environment, JAVA_VARIABLE,
        own ? arena_printf(environment->arena, JAVA_TRUST " %s", own) : JAVA_TRUST);
}

static void add_placeholder(struct environment *environment, const struct secret_rule *secret)
{
    if (secret->aws)
        set(environment, "AWS_ACCESS_KEY_ID", secret->placeholder);
    set(environment, secret->aws ? "AWS_SECRET_ACCESS_KEY" : secret->name, secret->placeholder);
}

char *const *layout_environment(struct view *view, const struct config *config,
                                const char *session_id)
{
    struct environment environment = {view->arena};
    set(&environment, "PATH", DEFAULT_PATH);
    if (view->image)
        add_image(&environment, view);
    else
        pass(&environment, of_the_system, COUNT_OF(of_the_system));
    set(&environment, "HOME", view->workspace->home);
    set(&environment, "PWD", view->plan.cwd);
    set(&environment, "WEIR_SESSION", session_id);
    if (view->plan.has_trust_files)
        add_trust(&environment);
    /* With no file to cover, resolvers ask 127.0.0.1, but search the host name's domain first. */
    if (faccessat(AT_FDCWD, RESOLVER_SETTINGS_PATH, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        set(&environment, "LOCALDOMAIN", ".");

    pass(&environment, of_the_user, COUNT_OF(of_the_user));
    cleanup_vec string_vec of_agents = {0};
    agents_add_variables(view, config, &of_agents);
    VEC_EACH (entry, &of_agents)
        put(&environment, arena_string(view->arena, *entry));
    pass(&environment, config->env_pass.items, config->env_pass.count);
    for (size_t i = 0; i < config->env_set.count; i++)
        put(&environment, arena_string(view->arena, config->env_set.items[i]));
    /* Every JVM prints a line about this variable, so it is set only where it can be of use,
     * as it can after a reload of any session that has a name. */
    if (view->plan.has_trust_files &&
        (view->plan.takes_runs || policy_may_permit(config->policy, "http:request")))
        add_java_trust(&environment);
    for (size_t i = 0; i < config->network.secrets.count; i++) {
        if (config->network.own_secrets >> i & 1)
            add_placeholder(&environment, &config->network.secrets.items[i]);
    }
    set(&environment, "PATH", servers_search_path(view, config, value_of(&environment, "PATH")));

    char **entries = arena_new(view->arena, char *, environment.variables.count + 1);
    for (size_t i = 0; i < environment.variables.count; i++)
        entries[i] = environment.variables.items[i]->entry;
    free(environment.variables.items);
    tree_forget(environment.by_name);
    return entries;
}
