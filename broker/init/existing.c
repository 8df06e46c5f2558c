#include "broker/init/existing.h"

#include "common/file.h"
#include "common/path.h"

bool existing_read(struct existing *existing, const struct workspace *workspace,
                   struct arena *arena, struct error *err)
{
    const char *path = path_absolute(arena, workspace->root, SETTINGS_FILE);
    existing->trust = (struct trust){workspace, arena};
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    static const struct config_flags flags;
    if (!config_load(&existing->config, workspace, &flags, arena, err) ||
        !trust_read_record(&existing->trust, err))
        return false;
    const struct source *trusted = trust_recorded(&existing->trust, path);
    if (!trusted)
        return fail(err, SETTINGS_FILE " has just changed; try again");
    existing->settings = *trusted;
    return (existing->top = json_parse_file(SETTINGS_FILE, trusted->text, err)) != NULL;
}

void existing_free(struct existing *existing)
{
    config_free(&existing->config);
    trust_free(&existing->trust);
    json_decref(existing->top);
}

static bool has_item(const json_t *list, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_equal(json_array_get(list, i), item))
            return true;
    }
    return false;
}

/* Returns whether anything is left. */
static bool subtract(json_t *value, const json_t *present)
{
    if (!present)
        return true;
    for (size_t i = json_array_size(value); i-- > 0;) {
        if (has_item(present, json_array_get(value, i)))
            json_array_remove(value, i);
    }
    const char *key;
    json_t *member;
    void *next;
    json_object_foreach_safe (value, next, key, member) {
        if (!subtract(member, json_object_get(present, key)))
            json_object_del(value, key);
    }
    return json_array_size(value) || json_object_size(value);
}

void existing_subtract(const struct existing *existing, json_t *additions)
{
    subtract(additions, existing->top);
}

static void merge(json_t *present, json_t *additions)
{
    json_array_extend(present, additions);
    const char *key;
    json_t *member;
    json_object_foreach (additions, key, member) {
        if (json_object_get(present, key))
            merge(json_object_get(present, key), member);
        else
            json_object_set(present, key, member);
    }
}

void settings_write_inline(struct buffer *out, const json_t *value)
{
    cleanup_free char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    buffer_add_string(out, text ?: "null");
}

static void write_indented(struct buffer *out, json_t *value, int indent)
{
    if (!json_object_size(value)) {
        settings_write_inline(out, value);
        return;
    }
    const char *key, *lead = "{";
    json_t *member;
    json_object_foreach (value, key, member) {
        cleanup_json json_t *name = json_string(key);
        buffer_printf(out, "%s\n%*s", lead, indent + 2, "");
        settings_write_inline(out, name);
        buffer_add_string(out, ": ");
        write_indented(out, member, indent + 2);
        lead = ",";
    }
    buffer_printf(out, "\n%*s}", indent, "");
}

void settings_write(struct buffer *out, json_t *value)
{
    write_indented(out, value, 0);
    buffer_add_char(out, '\n');
}

/* A file whose text is to change. One that is new has NULL for the data of `before`. */
struct change {
    struct source after;
    struct span before;
};

static bool is_own(const struct existing *existing, const struct source *file)
{
    return file && path_below(file->location, existing->trust.workspace->root);
}

/* The first policy that is the workspace's own, since others may serve other projects too. */
static struct change choose_policy(struct existing *existing)
{
    struct arena *arena = existing->trust.arena;
    const struct workspace *workspace = existing->trust.workspace;
    struct path_bases bases = {workspace->root, workspace->home};
    json_t *listed = json_object_get(existing->top, "policy");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *path =
            settings_expand_path(bases, json_string_value(json_array_get(listed, i)), arena);
        const struct source *file = trust_recorded(&existing->trust, path);
        if (is_own(existing, file))
            return (struct change){*file, file->text};
    }
    cleanup_json json_t *naming = json_pack("{s[s]}", "policy", POLICY_FILE);
    merge(existing->top, naming);
    const char *path = path_absolute(arena, workspace->root, POLICY_FILE);
    /* Naming a policy ends the built-in one. */
    struct span start = listed ? SPAN("") : existing->config.policy_sources[0].text;
    return (struct change){{path, .location = path, .text = start}};
}

static bool put(const struct change *change, struct span text, struct error *err)
{
    const char *path = change->after.location;
    struct stat status;
    if (!text.data)
        return unlink(path) == 0 || fail_errno(err, "cannot remove %s", path);
    if (!change->before.data)
        return file_write(AT_FDCWD, path, O_CREAT | O_EXCL, 0666, text, err);
    if (stat(path, &status) < 0)
        return fail_errno(err, "cannot write %s", path);
    if (!file_replace(path, status.st_mode & 0777, text, err))
        return false;
    return geteuid() != 0 || lchown(path, status.st_uid, status.st_gid) == 0 ||
           fail_errno(err, "cannot give %s back to its owner", path);
}

/* What it trusts is the text in memory, not what it finds on disk. */
static bool check_and_trust(struct existing *existing, const struct change *changes, size_t count,
                            bool is_accepted, struct error *err)
{
    struct trust *trust = &existing->trust;
    cleanup_arena struct arena scratch = {0};
    CLEANUP(config_free) struct config config = {0};
    if (!config_load_untrusted(&config, trust->workspace, &(struct config_flags){0}, &scratch, err))
        return false;
    if (!is_accepted)
        return true;
    VEC_EACH (entry, &trust->recorded) {
        size_t i = 0;
        while (i < count && !string_equal(changes[i].after.path, entry->source.path))
            i++;
        if (i == count)
            trust_add(trust, &entry->source);
    }
    for (size_t i = 0; i < count; i++)
        trust_add(trust, &changes[i].after);
    return trust_write_record(trust, err);
}

static bool apply(struct existing *existing, const struct change *changes, size_t count,
                  bool is_accepted, struct error *err)
{
    size_t done = 0;
    while (done < count && put(&changes[done], changes[done].after.text, err))
        done++;
    if (done == count && check_and_trust(existing, changes, count, is_accepted, err))
        return true;
    for (struct error undoing; done--;) {
        if (!put(&changes[done], changes[done].before, &undoing))
            report("%s", undoing.message);
    }
    return false;
}

bool existing_extend(struct existing *existing, json_t *additions, struct span rules,
                     bool is_accepted, const char **policy, struct error *err)
{
    struct arena *arena = existing->trust.arena;
    struct change changes[2];
    size_t count = 0;
    if (!is_own(existing, &existing->settings))
        return fail(err, SETTINGS_FILE " is a link that leaves the workspace");
    merge(existing->top, additions);
    if (rules.size) {
        struct change *change = &changes[count++];
        *change = choose_policy(existing);
        struct span text = change->after.text;
        const char *gap = !text.size ? "" : text.data[text.size - 1] == '\n' ? "\n" : "\n\n";
        rules.size--; /* the blank line after the last */
        change->after.text =
            span_of(arena_printf(arena, "%.*s%s%.*s", SPAN_ARG(text), gap, SPAN_ARG(rules)));
        *policy = source_name(existing->trust.workspace, change->after.path, arena);
    }
    if (json_object_size(additions) || (count && !changes[0].before.data)) {
        cleanup_buffer struct buffer text = {0};
        settings_write(&text, existing->top);
        changes[count] = (struct change){existing->settings, existing->settings.text};
        changes[count++].after.text = span_of(arena_string(arena, text.data));
    }
    return apply(existing, changes, count, is_accepted, err);
}
