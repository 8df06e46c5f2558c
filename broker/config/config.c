#include "broker/config/config.h"

#include <sys/stat.h>

#include "broker/config/certificates.h"
#include "broker/config/file_policy.h"
#include "broker/config/keys/isolation.h"
#include "broker/config/proxy.h"
#include "broker/config/settings.h"
#include "broker/config/spelling/spelling.h"
#include "broker/config/trust.h"
#include "broker/question.h"
#include "common/embed.h"
#include "common/path.h"
#include "policy-lang/engine.h"

EMBED_FILE(default_policy, "broker/config/data/default.dw")

/* These bound the work that a weir.json can cause before anyone has trusted it. */
enum {
    MAX_NAMED_FILES = 256,
    MAX_TOTAL_BYTES = 16 << 20,
};

struct loader {
    const struct workspace *workspace;
    const struct config_flags *flags;
    struct arena *arena;
    struct trust trust;
    struct json_file settings_file;
    struct settings settings;
    VEC(struct input) inputs;
    size_t total_bytes;
    struct buffer roots;
    const struct config *former; /* of the running session that this is loaded for, or NULL */
};

static struct loader loader_new(const struct workspace *workspace, const struct config_flags *flags,
                                struct arena *arena)
{
    return (struct loader){workspace, flags, arena, .trust = {workspace, arena}};
}

static void loader_free(struct loader *loader)
{
    trust_free(&loader->trust);
    free(loader->inputs.items);
    buffer_free(&loader->roots);
}
#define cleanup_loader CLEANUP(loader_free)

static const char *flag_path(const struct loader *loader, const char *typed)
{
    struct path_bases bases = {loader->workspace->cwd, loader->workspace->home};
    return settings_expand_path(bases, typed, loader->arena);
}

static const char *own_settings_path(const struct loader *loader)
{
    return path_absolute(loader->arena, loader->workspace->root, SETTINGS_FILE);
}

static bool is_descriptor(const char *path)
{
    return path_below(path, "/dev") || path_below(path, "/proc");
}

/* A pipe has been emptied, and a descriptor's number may since have been used for another. */
static bool read_again(const struct loader *loader, struct input *input, size_t limit,
                       struct error *err)
{
    const char *path = input->named;
    VEC_EACH (former, &loader->former->inputs) {
        if (former->origin != NAMED_BY_FLAG || !string_equal(former->named, input->named))
            continue;
        path = former->source.path;
        if (former->source.location)
            break;
        input->source = (struct source){
            input->named, arena_string(loader->arena, former->source.name),
            .text = {arena_span(loader->arena, former->source.text), former->source.text.size}};
        return true;
    }
    return source_read(&input->source, loader->workspace, arena_string(loader->arena, path),
                       FILES_ONLY, limit, loader->arena, err);
}

/* The result lasts until the next call. */
static const struct input *read_input(struct loader *loader, const char *path, enum role role,
                                      enum origin origin, struct error *err)
{
    struct input input = {.role = role, .origin = origin, .named = path, .quotable = true};
    struct source *source = &input.source;
    enum source_kinds kinds = origin == NAMED_BY_FLAG ? FILES_AND_PIPES : FILES_ONLY;
    size_t limit = role == ROLE_SETTINGS ? SETTINGS_MAX_BYTES : POLICY_MAX_SOURCE_BYTES;
    if (!(loader->former
              ? read_again(loader, &input, limit, err)
              : source_read(source, loader->workspace, path, kinds, limit, loader->arena, err)))
        return NULL;
    if ((loader->total_bytes += source->text.size) > MAX_TOTAL_BYTES) {
        error_set(err, "with %s, the files are larger together than the limit of %d bytes",
                  source->name, MAX_TOTAL_BYTES);
        return NULL;
    }
    if (origin == FOUND_IN_WORKSPACE) {
        trust_add(&loader->trust, source);
        input.quotable = trust_may_quote(&loader->trust, source);
    } else if (source->location && is_descriptor(path)) {
        source->path = source->location; /* the file behind /dev/stdin is the one to guard */
    }
    vec_push(&loader->inputs, input);
    return &loader->inputs.items[loader->inputs.count - 1];
}

static bool fail_without_quoting(const struct input *input, struct error *err)
{
    return fail(err,
                "the files do not load, and the error could quote %s, which lies outside the "
                "workspace and is not trusted. If you wrote these files, `weir run --config %s -- "
                "true` shows the error",
                input->source.name, SETTINGS_FILE);
}

static bool parse_settings(struct loader *loader, const char *name, struct span text,
                           const char *folder, struct error *err)
{
    loader->settings_file = (struct json_file){name, text};
    return settings_parse(&loader->settings, &loader->settings_file,
                          (struct path_bases){folder, loader->workspace->home}, loader->arena, err);
}

static bool read_flagged_settings(struct loader *loader, struct error *err)
{
    const char *path = flag_path(loader, loader->flags->config);
    const struct input *input = read_input(loader, path, ROLE_SETTINGS, NAMED_BY_FLAG, err);
    if (!input)
        return false;
    const struct source *source = &input->source;
    const char *folder =
        source->location ? path_parent(loader->arena, source->path) : loader->workspace->cwd;
    return parse_settings(loader, source->name, source->text, folder, err);
}

/* Reads the workspace's weir.json into `*input` if there is one. */
static bool find_own_settings(struct loader *loader, const struct input **input, struct error *err)
{
    *input = NULL;
    const char *path = own_settings_path(loader);
    struct stat status;
    if (lstat(path, &status) < 0 && errno == ENOENT) {
        trust_add_missing(&loader->trust, path);
        return true;
    }
    return (*input = read_input(loader, path, ROLE_SETTINGS, FOUND_IN_WORKSPACE, err)) != NULL;
}

static bool read_own_settings(struct loader *loader, struct error *err)
{
    const struct input *input;
    if (!trust_read_record(&loader->trust, err) || !find_own_settings(loader, &input, err))
        return false;
    if (!input ||
        parse_settings(loader, SETTINGS_FILE, input->source.text, loader->workspace->root, err))
        return true;
    return input->quotable ? false : fail_without_quoting(input, err);
}

static bool read_named(struct loader *loader, const char *path, enum role role, struct error *err)
{
    enum origin origin = loader->flags->config ? NAMED_BY_CONFIG_FLAG : FOUND_IN_WORKSPACE;
    const struct input *input = read_input(loader, path, role, origin, err);
    if (!input && err->code == ENOENT) {
        trust_add_missing(&loader->trust, path);
        error_append(err, "; put the file there, or correct this list");
    }
    if (!input || role != ROLE_CERTIFICATES)
        return input != NULL;
    if (certificates_add(&loader->roots, input->source.text, err))
        return true;
    loader->settings.unquotable = true; /* what is no certificate may be a key */
    return fail_within(err, "%s", input->source.name);
}

static bool read_listed(struct loader *loader, const struct json_place *list,
                        struct string_list paths, enum role role, struct error *err)
{
    if (paths.count > MAX_NAMED_FILES)
        return fail_at(&loader->settings_file, list, err,
                       "\"%s\" names more than the limit of %d files; merge some", list->key,
                       MAX_NAMED_FILES);
    for (size_t i = 0; i < paths.count; i++) {
        if (!read_named(loader, paths.items[i], role, err))
            return json_blame(&loader->settings_file, &(struct json_place){list, NULL, i}, err);
    }
    return true;
}

static bool read_policies(struct loader *loader, struct error *err)
{
    static const struct json_place place = {.key = "policy"};
    struct string_list listed = loader->settings.policy;
    struct string_list flagged = loader->flags->policies;
    if (flagged.count == 0 && listed.items) {
        /* It could mean "no rules, so refuse everything" or "the default, so allow commands". */
        if (listed.count == 0)
            return fail_at(&loader->settings_file, &place, err,
                           "\"policy\" names no file; name one, or remove the key to allow every "
                           "command");
        return read_listed(loader, &place, listed, ROLE_POLICY, err);
    }
    trust_keep(&loader->trust, listed);
    for (size_t i = 0; i < flagged.count; i++) {
        if (!read_input(loader, flag_path(loader, flagged.items[i]), ROLE_POLICY, NAMED_BY_FLAG,
                        err))
            return false;
    }
    return true;
}

static bool read_everything(struct loader *loader, struct error *err)
{
    static const struct json_place grammars = {.key = "grammars"}, network = {.key = "network"},
                                   ca = {&network, "ca"};
    bool read =
        loader->flags->config ? read_flagged_settings(loader, err) : read_own_settings(loader, err);
    return read && read_policies(loader, err) &&
           read_listed(loader, &grammars, loader->settings.grammars, ROLE_GRAMMAR, err) &&
           read_listed(loader, &ca, loader->settings.ca, ROLE_CERTIFICATES, err);
}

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
        return flag_path(loader, loader->flags->history);
    if (loader->settings.history)
        return loader->settings.history;
    return arena_printf(loader->arena, "%s/history.db", loader->workspace->state);
}

/* Does all but decide whether the files are trusted. */
static bool load(struct loader *loader, struct config *config, struct error *err)
{
    *config = (struct config){0};
    if (!read_everything(loader, err))
        return false;
    const struct settings *settings = &loader->settings;
    *config = (struct config){
        .history = history_path(loader),
        .image = loader->flags->image ? flag_path(loader, loader->flags->image) : settings->image,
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

/* Reads the weir.json that was accepted, whatever the file says now. */
static bool read_trusted_settings(struct loader *loader, bool *differs, struct error *err)
{
    if (!trust_read_record(&loader->trust, err))
        return false;
    const struct source *trusted = trust_recorded(&loader->trust, own_settings_path(loader));
    if (trusted &&
        !parse_settings(loader, SETTINGS_FILE, trusted->text, loader->workspace->root, err))
        return false;

    const struct input *present;
    struct error ignored;
    *differs = !find_own_settings(loader, &present, &ignored) || trust_differs(&loader->trust);
    return true;
}

static bool read_settings_only(struct loader *loader, bool *differs, struct error *err)
{
    return loader->flags->config ? read_flagged_settings(loader, err)
                                 : read_trusted_settings(loader, differs, err);
}

const char *config_history(const struct workspace *workspace, const struct config_flags *flags,
                           struct arena *arena, struct error *err)
{
    cleanup_loader struct loader loader = loader_new(workspace, flags, arena);
    bool differs = false;
    if (!flags->history && !read_settings_only(&loader, &differs, err))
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
    if (!read_everything(&loader, err))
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
    if (!read_settings_only(&loader, &differs, err))
        return false;
    if (differs)
        report("%s is not trusted as it stands, so only what was accepted of it counts; outside a "
               "sandbox, %s accepts the file",
               SETTINGS_FILE, trust_command(&loader));
    *config = (struct config){.network = loader.settings.network,
                              .secret_sources = loader.settings.secret_sources};
    return true;
}
