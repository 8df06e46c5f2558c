#include "broker/config/revision.h"

#include <sys/mman.h>

#include "broker/config/json.h"
#include "broker/config/settings.h"
#include "common/file.h"
#include "common/text/text.h"

void revision_free(struct revision *revision)
{
    if (!revision)
        return;
    config_free(&revision->config);
    arena_free(&revision->arena);
    free(revision);
}

static void put_rules(struct buffer *out, const struct config *config)
{
    VEC_EACH (input, &config->inputs) {
        if (input->role != ROLE_POLICY && input->role != ROLE_GRAMMAR)
            continue;
        buffer_put_int(out, input->role);
        buffer_put_string(out, input->source.name);
        buffer_put_bytes(out, input->source.text);
    }
}

bool revision_differs(const struct revision *revision, const struct config *config)
{
    cleanup_buffer struct buffer before = {0}, after = {0};
    put_rules(&before, config);
    put_rules(&after, &revision->config);
    return !span_equal(buffer_span(&before), buffer_span(&after));
}

/* Those that a running sandbox is built on. Sets `name` if there is a file. */
static json_t *fixed_settings(const struct config *config, const char **name)
{
    const struct source *file = config_settings_file(config);
    if (!file)
        return json_object();
    struct error ignored; /* it has been parsed before */
    json_t *settings = json_parse_file(*name = file->name, file->text, &ignored);
    json_object_del(settings, "policy");
    json_object_del(settings, "grammars");
    return settings;
}

static void add_key(struct buffer *keys, const char *key)
{
    buffer_printf(keys, "%s\"%s\"", keys->size ? ", " : "", key);
}

bool revision_check_settings(const struct revision *revision, const struct config *config,
                             struct error *err)
{
    const char *name = SETTINGS_FILE, *key;
    cleanup_json json_t *before = fixed_settings(config, &name);
    cleanup_json json_t *after = fixed_settings(&revision->config, &name);
    cleanup_buffer struct buffer keys = {0};
    json_t *value;
    json_object_foreach (after, key, value) {
        if (!json_equal(value, json_object_get(before, key)))
            add_key(&keys, key);
    }
    json_object_foreach (before, key, value) {
        if (!json_object_get(after, key))
            add_key(&keys, key);
    }
    if (keys.size)
        return fail(err,
                    "%s has changed in %s, and a running session can take only \"policy\" and "
                    "\"grammars\". Undo that change, or stop the session and start a new one",
                    name, keys.data);
    return span_equal(config->extra_roots, revision->config.extra_roots) ||
           fail(err, "the certificates that \"network.ca\" names have changed, and a running "
                     "session cannot take them. Undo that change, or stop the session and start a "
                     "new one");
}

void revision_lend(const struct revision *revision, struct config *config)
{
    const struct config *from = &revision->config;
    config->inputs = from->inputs;
    config->policy_sources = from->policy_sources;
    config->policy_source_count = from->policy_source_count;
    config->policy = from->policy;
    config->respellings = from->respellings;
    config->grammars = from->grammars;
}

int revision_pack(const struct revision *revision, struct error *err)
{
    cleanup_buffer struct buffer rules = {0};
    put_rules(&rules, &revision->config);
    cleanup_fd int packed = memfd_create("weir-rules", MFD_CLOEXEC);
    if (packed >= 0 && fd_write_all(packed, buffer_span(&rules), err))
        return take_fd(&packed);
    error_set_errno(err, "cannot pass the policy on to the MCP servers");
    return -1;
}

/* Without moving the offset, which its readers share. */
static bool read_packed(int packed, struct span *rules, struct arena *arena, struct error *err)
{
    struct stat status;
    if (fstat(packed, &status) < 0)
        return fail_errno(err, "cannot receive the policy");
    char *bytes = arena_new(arena, char, status.st_size + 1);
    *rules = (struct span){bytes, status.st_size};
    return pread(packed, bytes, rules->size, 0) == status.st_size ||
           fail_errno(err, "cannot receive the policy");
}

struct revision *revision_unpack(int packed, const struct config_flags *flags, struct error *err)
{
    cleanup_revision struct revision *revision = allocate(sizeof *revision);
    struct reader reader = {0};
    if (!read_packed(packed, &reader.rest, &revision->arena, err))
        return NULL;
    cleanup_vec VEC(struct input) inputs = {0};
    while (reader.rest.size && !reader.failed) {
        struct input input = {.role = reader_below(&reader, ROLE_COUNT), .quotable = true};
        input.source.name = reader_string(&reader);
        input.source.text = reader_bytes(&reader);
        vec_push(&inputs, input);
    }
    bool compiled = (!reader.failed || fail(err, "the policy arrived damaged")) &&
                    config_compile(&revision->config, (struct inputs){inputs.items, inputs.count},
                                   flags, &revision->arena, err);
    return compiled ? take_pointer(&revision) : NULL;
}
