#include "broker/git/sources.h"

#include <pwd.h>

#include "broker/git/layout.h"
#include "broker/git/settings.h"
#include "broker/probe.h"
#include "common/file.h"

enum {
    MAX_INCLUDE_DEPTH = 10 /* git's own limit */
};

const char *git_expand_path(const struct git_sources *sources, const char *base, const char *value)
{
    if (starts_with(value, ":(optional)"))
        value += strlen(":(optional)");
    if (!value[0] || starts_with(value, "%(prefix)/"))
        return NULL;
    if (value[0] == '/')
        return value;
    if (value[0] != '~')
        return base ? git_join(sources->arena, base, value) : NULL;

    struct span name = {value + 1, strcspn(value + 1, "/")};
    const char *home = sources->home;
    if (name.size) {
        const struct passwd *user = getpwnam(arena_span(sources->arena, name));
        home = user ? user->pw_dir : NULL;
    }
    return home ? arena_printf(sources->arena, "%s%s", home, name.data + name.size) : NULL;
}

static bool read_source(struct git_sources *sources, const char *path, struct git_config *config,
                        struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    struct git_source source = {path};
    bool read = file_read(AT_FDCWD, path, GIT_CONFIG_LIMIT, &text, err);
    bool missing = !read && (err->code == ENOENT || err->code == ENOTDIR);
    if (!read)
        probe_failed(err->code, path);
    if (!missing)
        source.text = (struct span){arena_span(sources->arena, buffer_span(&text)), text.size};
    vec_push(&sources->files, source);
    if (missing ||
        (read && (git_config_parse(config, source.text, err) || fail_within(err, "%s", path))))
        return true;
    const char *resolved = git_resolve(sources->arena, "/", path);
    return !resolved || !git_reach_covers(sources->reach, resolved);
}

static bool add_file(struct git_sources *sources, const char *path, bool conditional, int depth,
                     struct error *err)
{
    VEC_EACH (known, &sources->files) {
        if (string_equal(known->path, path))
            return true;
    }
    struct git_config config = {sources->arena};
    if (!read_source(sources, path, &config, err))
        return false;

    for (const struct git_setting *each = NULL; (each = git_config_next(&config, each));) {
        vec_push(&sources->values, (struct git_value){each->key, each->value, conditional});
        bool always = string_equal(each->key, "include.path");
        if (depth == MAX_INCLUDE_DEPTH ||
            !(always || git_key_matches(each->key, "includeif.*.path")))
            continue;
        const char *included =
            git_expand_path(sources, path_parent(sources->arena, path), each->value);
        if (included && !add_file(sources, included, conditional || !always, depth + 1, err))
            return false;
    }
    return true;
}

bool git_sources_add(struct git_sources *sources, const char *path, struct error *err)
{
    return add_file(sources, path, false, 0, err);
}

static const char *path_from_environment(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && value[0] == '/' ? value : otherwise;
}

const char *git_user_file(const struct git_sources *sources, const char *name)
{
    const char *usual = git_join(sources->arena, sources->home, ".config");
    return arena_printf(sources->arena, "%s/git/%s",
                        path_from_environment("XDG_CONFIG_HOME", usual), name);
}

bool git_sources_add_global(struct git_sources *sources, struct error *err)
{
    if (!git_sources_add(sources, path_from_environment("GIT_CONFIG_SYSTEM", "/etc/gitconfig"),
                         err))
        return false;
    const char *chosen = path_from_environment("GIT_CONFIG_GLOBAL", NULL);
    if (chosen)
        return git_sources_add(sources, chosen, err);
    return git_sources_add(sources, git_user_file(sources, "config"), err) &&
           git_sources_add(sources, git_join(sources->arena, sources->home, ".gitconfig"), err);
}

void git_sources_free(struct git_sources *sources)
{
    free(sources->files.items);
    free(sources->values.items);
}
