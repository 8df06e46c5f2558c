#include "broker/config/loader.h"

#include <sys/stat.h>

#include "broker/config/certificates.h"
#include "common/path.h"
#include "policy-lang/engine.h"

/* These bound the work that a weir.json can cause before anyone has trusted it. */
enum {
    MAX_NAMED_FILES = 256,
    MAX_TOTAL_BYTES = 16 << 20,
};

struct loader loader_new(const struct workspace *workspace, const struct config_flags *flags,
                         struct arena *arena)
{
    return (struct loader){workspace, flags, arena, .trust = {workspace, arena}};
}

void loader_free(struct loader *loader)
{
    trust_free(&loader->trust);
    free(loader->inputs.items);
    buffer_free(&loader->roots);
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

bool fail_without_quoting(const struct input *input, struct error *err)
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
    const char *path =
        workspace_typed_path(loader->workspace, loader->flags->config, loader->arena);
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
        if (!read_input(loader,
                        workspace_typed_path(loader->workspace, flagged.items[i], loader->arena),
                        ROLE_POLICY, NAMED_BY_FLAG, err))
            return false;
    }
    return true;
}

bool loader_read_all(struct loader *loader, struct error *err)
{
    static const struct json_place grammars = {.key = "grammars"}, network = {.key = "network"},
                                   ca = {&network, "ca"};
    bool read =
        loader->flags->config ? read_flagged_settings(loader, err) : read_own_settings(loader, err);
    return read && read_policies(loader, err) &&
           read_listed(loader, &grammars, loader->settings.grammars, ROLE_GRAMMAR, err) &&
           read_listed(loader, &ca, loader->settings.ca, ROLE_CERTIFICATES, err);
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

bool loader_read_settings(struct loader *loader, bool *differs, struct error *err)
{
    return loader->flags->config ? read_flagged_settings(loader, err)
                                 : read_trusted_settings(loader, differs, err);
}
