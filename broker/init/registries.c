/* Follows the table of ecosystems through the project's files and the user's settings. */
#include <glob.h>

#include "broker/config/source.h"
#include "broker/init/ecosystems.h"
#include "common/file.h"
#include "common/path.h"

enum {
    MAX_FILE_BYTES = 64 << 20,
    MAX_FILES_OF_A_KIND = 32,
    MAX_MIRROR_BYTES = 4096,
};

static const char *name_of(const struct needs *needs, const char *path)
{
    return source_name(needs->workspace, path_absolute(needs->arena, needs->workspace->root, path),
                       needs->arena);
}

static void find_in_file(struct needs *needs, const char *path, struct url_context context,
                         string_vec *found)
{
    cleanup_buffer struct buffer text = {0};
    struct error err;
    if (file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, &err))
        urls_find(buffer_string(&text), context, found, needs->arena);
    else if (err.code == EFBIG)
        needs_note(needs, "%s was not read: it is larger than %d MiB.", name_of(needs, path),
                   MAX_FILE_BYTES >> 20);
}

/* A link must not have the user's other files copied into the project's policy. */
static void find_in_project(struct needs *needs, const char *path, struct url_context context,
                            string_vec *found)
{
    cleanup_free char *resolved = realpath(path, NULL);
    if (resolved && path_below(resolved, needs->workspace->root))
        find_in_file(needs, resolved, context, found);
}

static void add_from_files(struct needs *needs, const char *group, const struct url_files *kind)
{
    CLEANUP(globfree) glob_t files = {0};
    if (glob(kind->files, GLOB_BRACE, NULL, &files) != 0)
        return;
    for (size_t i = 0; i < files.gl_pathc && i < MAX_FILES_OF_A_KIND; i++) {
        cleanup_vec string_vec urls = {0};
        find_in_project(needs, files.gl_pathv[i], kind->context, &urls);
        struct finding finding = {group, name_of(needs, files.gl_pathv[i])};
        VEC_EACH (url, &urls)
            needs_add(needs, *url, kind->use, finding);
    }
}

static const char *user_path(const struct needs *needs, const char *file)
{
    const char *config = getenv("XDG_CONFIG_HOME");
    if (starts_with(file, "~/.config/") && config && *config == '/')
        return path_absolute(needs->arena, config, file + strlen("~/.config/"));
    return path_absolute(needs->arena, needs->workspace->home, file + (*file == '~' ? 2 : 0));
}

static bool is_overridden(struct needs *needs, const struct mirror *mirror)
{
    cleanup_vec string_vec urls = {0};
    if (mirror->overridden_in)
        find_in_project(needs, mirror->overridden_in, mirror->context, &urls);
    return urls.count;
}

/* That is how pip is told to read none of its files. */
static bool is_switched_off(const char *file)
{
    return string_equal(path_name(file), "pip.conf") &&
           string_equal(getenv("PIP_CONFIG_FILE") ?: "", "/dev/null");
}

/* The setting's value, or NULL. */
static const char *read_mirror(struct needs *needs, const struct mirror *mirror, const char **place)
{
    const char *const names[] = {mirror->variable, mirror->alias};
    for (size_t i = 0; i < COUNT_OF(names) && names[i]; i++) {
        const char *value = getenv(names[i]);
        *place = arena_printf(needs->arena, "$%s", names[i]);
        if (value && *value)
            return value;
    }
    if (!mirror->files || is_overridden(needs, mirror))
        return NULL;
    struct string_list files = split_words(needs->arena, mirror->files, " ");
    VEC_EACH (file, &files) {
        cleanup_vec string_vec urls = {0};
        if (!is_switched_off(*file))
            find_in_file(needs, user_path(needs, *file), mirror->context, &urls);
        cleanup_buffer struct buffer value = {0};
        VEC_EACH (url, &urls)
            buffer_printf(&value, "%s%s", value.size ? " " : "", *url);
        *place = name_of(needs, user_path(needs, *file));
        if (value.size)
            return arena_string(needs->arena, value.data);
    }
    return NULL;
}

/* Permits one item of a mirror's list, and appends it with no credential. */
static bool carry_item(struct needs *needs, const char *item, enum use use, struct finding finding,
                       struct buffer *value)
{
    if (string_equal(item, "direct") || string_equal(item, "off")) { /* in GOPROXY */
        buffer_add_string(value, item);
        return true;
    }
    size_t name = strspn(item, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    size_t label = item[name] == '=' ? name + 1 : 0; /* in UV_INDEX */
    struct url url;
    if (!needs_add(needs, item + label, use, finding) ||
        !url_parse(item + label, &url, needs->arena))
        return false;
    bool slash = item[strlen(item) - 1] == '/';
    buffer_printf(value, "%.*s%s%s%s", (int)label, item, url_origin(&url, needs->arena), url.path,
                  slash ? "/" : "");
    return true;
}

static void add_mirror(struct needs *needs, const struct ecosystem *ecosystem,
                       const struct mirror *mirror)
{
    struct finding finding = {ecosystem->name, .source = FROM_USER};
    const char *rest = read_mirror(needs, mirror, &finding.place);
    if (!rest || strlen(rest) > MAX_MIRROR_BYTES)
        return;
    cleanup_buffer struct buffer value = {0};
    bool whole = true;
    while (*rest) {
        size_t size = strcspn(rest, " ,|");
        const char *item = arena_span(needs->arena, (struct span){rest, size});
        whole &= !size || carry_item(needs, item, ecosystem->use, finding, &value);
        rest += size;
        if (*rest)
            buffer_add_char(&value, *rest++);
    }
    if (whole && mirror->variable)
        vec_push(&needs->variables,
                 arena_printf(needs->arena, "%s=%s", mirror->variable, buffer_string(&value)));
    else
        needs_note(needs,
                   "The sandbox does not see a registry setting in %s. To use it there, repeat\n"
                   "  it in %s.",
                   finding.place,
                   mirror->variable ? "\"env.set\" in weir.json" : "the project's own files");
}

/* pip passes over an index in plain HTTP unless it is told to trust the host. */
static void trust_plain_indexes(struct needs *needs)
{
    cleanup_buffer struct buffer hosts = {0};
    VEC_EACH (need, &needs->list) {
        if (need->server == needs->server && need->finding.source == FROM_USER &&
            string_equal(need->finding.group, "python") && string_equal(need->url.scheme, "http"))
            buffer_printf(&hosts, "%s%s", hosts.size ? " " : "",
                          endpoint_text(need->url.to, 80, needs->arena));
    }
    if (hosts.size)
        vec_push(&needs->variables, arena_printf(needs->arena, "PIP_TRUSTED_HOST=%s", hosts.data));
}

static void add_usual(struct needs *needs, const struct ecosystem *ecosystem, const char *place)
{
    struct finding finding = {ecosystem->name, place, BUILT_IN};
    struct string_list usual = split_words(needs->arena, ecosystem->usual, " ");
    VEC_EACH (url, &usual)
        needs_add(needs, *url, ecosystem->use, finding);
    for (const struct mirror *mirror = ecosystem->mirrors;
         mirror && (mirror->variable || mirror->files); mirror++)
        add_mirror(needs, ecosystem, mirror);
}

static void add_ecosystem(struct needs *needs, const struct ecosystem *ecosystem)
{
    CLEANUP(globfree) glob_t manifests = {0};
    if (glob(ecosystem->manifests, GLOB_BRACE, NULL, &manifests) != 0)
        return;
    add_usual(needs, ecosystem, name_of(needs, manifests.gl_pathv[0]));
    for (const struct url_files *kind = ecosystem->url_files; kind && kind->files; kind++)
        add_from_files(needs, ecosystem->name, kind);
}

void needs_find_registries(struct needs *needs)
{
    for (const struct ecosystem *ecosystem = ecosystems; ecosystem->name; ecosystem++)
        add_ecosystem(needs, ecosystem);
    trust_plain_indexes(needs);
}

void needs_find_for_server(struct needs *needs, const char *server, const char *ecosystem,
                           string_vec *variables)
{
    string_vec agents = needs->variables;
    needs->variables = *variables;
    needs->server = server;
    for (const struct ecosystem *each = ecosystems; each->name; each++) {
        if (string_equal(each->name, ecosystem))
            add_usual(needs, each, ".mcp.json");
    }
    trust_plain_indexes(needs);
    *variables = needs->variables;
    needs->variables = agents;
    needs->server = NULL;
}
