#include "broker/config/config.h"

#include "broker/config/file_policy.h"
#include "broker/config/keys/isolation.h"
#include "broker/config/loader.h"
#include "broker/config/proxy.h"
#include "broker/config/spelling/spelling.h"
#include "broker/question.h"
#include "common/embed.h"
#include "policy-lang/engine.h"

EMBED_FILE(default_policy, "broker/config/data/default.dw")

static struct policy_source as_policy(const struct input *input)
{
    return (struct policy_source){input->source.name, input->source.text};
}

static struct policy *load_policy(const struct loader *loader, const struct policy_source *sources,
                                  size_t count, const struct literal_check *check,
                                  struct error *err)
{
    struct policy_setting setting = {&builtin_schema, check, loader->flags->macros};
    return policy_load_for(&setting, sources, count, err);
}

/* The error stands only if the files that may be quoted give the same one by themselves. */
static bool withhold_policy_error(const struct loader *loader, const struct literal_check *check,
                                  struct error *err)
{
    cleanup_vec VEC(struct policy_source) quotable = {0};
    const struct input *withheld = NULL;
    VEC_EACH (input, &loader->inputs) {
        if (input->role == ROLE_POLICY && input->quotable)
            vec_push(&quotable, as_policy(input));
        if ((input->role == ROLE_POLICY || input->role == ROLE_GRAMMAR) && !input->quotable)
            withheld = input;
        if (input->role == ROLE_GRAMMAR && !input->quotable)
            check = NULL;
    }
    if (!withheld)
        return false;
    struct error alone;
    struct policy *policy = load_policy(loader, quotable.items, quotable.count, check, &alone);
    if (policy)
        policy_free(policy);
    else if (string_equal(alone.message, err->message))
        return false;
    return fail_without_quoting(withheld, err);
}

static bool compile(const struct loader *loader, struct config *config, struct error *err)
{
    config->flags = *loader->flags;
    config->inputs = (struct inputs){arena_new(loader->arena, struct input, loader->inputs.count)};
    config->grammars = grammars_new();
    config->policy_sources =
        arena_new(loader->arena, struct policy_source, loader->inputs.count + 1);
    VEC_EACH (input, &loader->inputs) {
        config->inputs.items[config->inputs.count++] = *input;
        if (input->role == ROLE_POLICY)
            config->policy_sources[config->policy_source_count++] = as_policy(input);
        if (input->role == ROLE_GRAMMAR &&
            !grammars_add(config->grammars, input->source.name, input->source.text, err))
            return input->quotable ? false : fail_without_quoting(input, err);
    }
    if (config->policy_source_count == 0)
        config->policy_sources[config->policy_source_count++] =
            (struct policy_source){BUILT_IN_POLICY, default_policy()};

    struct literal_check check = loader->flags->exact_spelling
                                     ? spelling_check_exactly(config->grammars)
                                     : spelling_check(config->grammars);
    struct literal_check noting = respellings_note(&config->respellings, check);
    config->policy =
        load_policy(loader, config->policy_sources, config->policy_source_count, &noting, err);
    return config->policy ? loader->flags->hypothetical ||
                                file_policy_check(config->policy, loader->workspace, err)
                          : withhold_policy_error(loader, &check, err);
}

static const char *history_path(const struct loader *loader)
{
    if (loader->flags->history)
        return workspace_typed_path(loader->workspace, loader->flags->history, loader->arena);
    if (loader->settings.history)
        return loader->settings.history;
    return arena_printf(loader->arena, "%s/history.db", loader->workspace->state);
}

/* Does all but decide whether the files are trusted. */
static bool load(struct loader *loader, struct config *config, struct error *err)
{
    *config = (struct config){0};
    if (!loader_read_all(loader, err))
        return false;
    const struct settings *settings = &loader->settings;
    *config = (struct config){
        .history = history_path(loader),
        .image = loader->flags->image
                     ? workspace_typed_path(loader->workspace, loader->flags->image, loader->arena)
                     : settings->image,
        .sources = {arena_new(loader->arena, const char *, loader->inputs.count), 0},
        .env_pass = settings->env_pass,
        .env_set = settings->env_set,
        .files_read = settings->files_read,
        .files_write = settings->files_write,
        .files_hide = settings->files_hide,
        .files_sockets = settings->files_sockets,
        .isolation = settings->isolation,
        .agents = settings->agents,
        .approval_timeout = settings->approval_timeout,
        .observe = loader->flags->observe,
        .history_is_flagged = loader->flags->history || loader->flags->config,
        .network = settings->network,
        .secret_sources = settings->secret_sources,
        .launches = settings->launches,
        .extra_roots = {arena_span(loader->arena, buffer_span(&loader->roots)), loader->roots.size},
        .publish = settings->publish,
        .found_in = *loader->workspace,
    };
    config->proxy_fault = proxies_choose(&config->network, settings->proxy, loader->arena);
    VEC_EACH (input, &loader->inputs) {
        if (input->source.location)
            config->sources.items[config->sources.count++] = input->source.path;
        if (input->source.location && input->role == ROLE_SETTINGS &&
            strchr(settings->proxy ?: "", '@'))
            config->password_file = input->source.path;
    }
    return compile(loader, config, err);
}

static const char *trust_command(const struct loader *loader)
{
    return workspace_trust_command(loader->workspace, loader->arena);
}

static bool load_trusted(struct loader *loader, struct config *config, struct error *err)
{
    bool loaded = load(loader, config, err);
    if (!trust_differs(&loader->trust))
        return loaded;
    if (!loader->settings.unquotable && !loader->flags->hides_difference)
        trust_show_difference(&loader->trust, stderr);
    if (!loaded) {
        error_append(err,
                     "\nThese files are also not trusted as they stand; once they are right, "
                     "run %s",
                     trust_command(loader));
        return false;
    }
    if (!loader->flags->never_ask && user_agrees("Trust these files and continue?"))
        return trust_write_record(&loader->trust, err);
    return fail(err,
                "nothing was started: this workspace's configuration is not trusted as it stands. "
                "A cloned repository or an agent may have written it. If the difference above is "
                "what you want, run %s",
                trust_command(loader));
}

static void warn_of_unusable_proxy(const struct config *config)
{
    if (*config->proxy_fault && (policy_may_permit(config->policy, "http:request") ||
                                 policy_may_permit(config->policy, "net:connect")))
        report("%s", config->proxy_fault);
}

bool config_load(struct config *config, const struct workspace *workspace,
                 const struct config_flags *flags, struct arena *arena, struct error *err)
{
    *config = (struct config){0};
    cleanup_loader struct loader loader = loader_new(workspace, flags, arena);
    if (load_trusted(&loader, config, err) &&
        isolation_apply_flags(&config->isolation, flags, err)) {
        warn_of_unusable_proxy(config);
        return true;
    }
    config_free(config);
    return false;
}

bool config_load_untrusted(struct config *config, const struct workspace *workspace,
                           const struct config_flags *flags, struct arena *arena, struct error *err)
{
    cleanup_loader struct loader loader = loader_new(workspace, flags, arena);
    return load(&loader, config, err);
}

bool config_load_again(struct config *config, const struct config *former,
                       struct buffer *difference, struct arena *arena, struct error *err)
{
    cleanup_loader struct loader loader = loader_new(&former->found_in, &former->flags, arena);
    loader.former = former;
    if (!load(&loader, config, err))
        return false;
    if (!trust_differs(&loader.trust))
        return true;
    if (!loader.settings.unquotable)
        trust_describe_difference(&loader.trust, difference);
    return fail(err,
                "this workspace's configuration is not trusted as it stands, and an agent may have "
                "written it. Run %s, which shows the difference, and reload again",
                trust_command(&loader));
}

bool config_compile(struct config *config, struct inputs inputs, const struct config_flags *flags,
                    struct arena *arena, struct error *err)
{
    cleanup_loader struct loader loader = loader_new(NULL, flags, arena);
    VEC_EACH (input, &inputs)
        vec_push(&loader.inputs, *input);
    *config = (struct config){0};
    return compile(&loader, config, err);
}

const struct source *config_settings_file(const struct config *config)
{
    VEC_EACH (input, &config->inputs) {
        if (input->role == ROLE_SETTINGS)
            return &input->source;
    }
    return NULL;
}

void config_free(struct config *config)
{
    if (config->policy)
        policy_free(config->policy);
    respellings_free(&config->respellings);
    if (config->grammars)
        grammars_free(config->grammars);
    *config = (struct config){0};
}

bool config_trust(const struct workspace *workspace, enum trust_outcome *outcome, struct error *err)
{
    static const struct config_flags no_flags;
    cleanup_arena struct arena arena = {0};
    cleanup_loader struct loader loader = loader_new(workspace, &no_flags, &arena);
    CLEANUP(config_free) struct config config = {0};
    bool loaded = load(&loader, &config, err);
    if (!trust_differs(&loader.trust)) {
        *outcome = loader.inputs.count ? TRUST_UNCHANGED : TRUST_NO_FILES;
        return loaded;
    }
    *outcome = TRUST_RECORDED;
    if (!loader.settings.unquotable)
        trust_show_difference(&loader.trust, stdout);
    return loaded && trust_write_record(&loader.trust, err);
}

const char *config_history(const struct workspace *workspace, const struct config_flags *flags,
                           struct arena *arena, struct error *err)
{
    cleanup_loader struct loader loader = loader_new(workspace, flags, arena);
    bool differs = false;
    if (!flags->history && !loader_read_settings(&loader, &differs, err))
        return NULL;
    if (differs)
        report("%s is not trusted as it stands, so the history is still %s; %s accepts the file",
               SETTINGS_FILE, history_path(&loader), trust_command(&loader));
    return history_path(&loader);
}

const struct source *config_policy_files(const struct workspace *workspace,
                                         const struct config_flags *flags, size_t *count,
                                         struct arena *arena, struct error *err)
{
    cleanup_loader struct loader loader = loader_new(workspace, flags, arena);
    if (!loader_read_all(&loader, err))
        return NULL;
    struct source *files = arena_new(arena, struct source, loader.inputs.count);
    *count = 0;
    VEC_EACH (input, &loader.inputs) {
        if (input->role != ROLE_POLICY)
            continue;
        if (!input->quotable) {
            error_set(err,
                      "%s lies outside the workspace and is not trusted; if you mean it, name "
                      "it on the command line",
                      input->source.name);
            return NULL;
        }
        files[(*count)++] = input->source;
    }
    return files;
}

bool config_network(struct config *config, const struct workspace *workspace,
                    const struct config_flags *flags, struct arena *arena, struct error *err)
{
    cleanup_loader struct loader loader = loader_new(workspace, flags, arena);
    bool differs = false;
    if (!loader_read_settings(&loader, &differs, err))
        return false;
    if (differs)
        report("%s is not trusted as it stands, so only what was accepted of it counts; outside a "
               "sandbox, %s accepts the file",
               SETTINGS_FILE, trust_command(&loader));
    *config = (struct config){.network = loader.settings.network,
                              .secret_sources = loader.settings.secret_sources};
    return true;
}
