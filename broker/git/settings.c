#include "broker/git/settings.h"

#include <ctype.h>
#include <fnmatch.h>

#include "broker/git/layout.h"

/* Each list is of key patterns, separated by spaces. */

/* These run nothing, whatever their value. They go both ways. */
static const char habits[] =
    "user.name user.email author.name author.email committer.name committer.email "
    "core.autocrlf core.eol core.safecrlf core.quotepath core.whitespace core.abbrev "
    "pull.rebase pull.ff push.default push.autosetupremote push.followtags fetch.prune "
    "merge.ff merge.conflictstyle rebase.autostash rebase.autosquash rebase.updaterefs "
    "rerere.enabled rerere.autoupdate diff.algorithm diff.renames diff.colormoved "
    "branch.autosetupmerge branch.autosetuprebase branch.sort tag.sort init.defaultbranch "
    "color.* advice.*";

/* So do these, which describe one repository. */
static const char bookkeeping[] =
    "branch.*.merge branch.*.rebase branch.*.description submodule.active submodule.*.active "
    "submodule.*.branch remote.*.fetch remote.*.push remote.*.tagopt remote.*.prune "
    "remote.*.gh-resolved lfs.repositoryformatversion";

/* And these, which `git init` and `git clone` write. Changing them would break a repository. */
static const char structure[] =
    "core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.symlinks "
    "core.ignorecase core.precomposeunicode core.sparsecheckout core.sparsecheckoutcone "
    "index.sparse extensions.objectformat extensions.refstorage extensions.worktreeconfig "
    "extensions.relativeworktrees remote.*.mirror remote.*.promisor remote.*.partialclonefilter";

/* These only go in. */
static const char preferences[] =
    "alias.* pretty.* format.pretty log.date log.decorate status.* commit.verbose grep.* "
    "column.ui submodule.recurse safe.directory filter.lfs.*";

static const char remote_urls[] = "remote.*.url remote.*.pushurl";
static const char remote_names[] = "branch.*.remote branch.*.pushremote remote.pushdefault";

static const char programs[] =
    "*command *cmd *program *helper *hook *tool *editor *pager *browser *.path *.textconv "
    "*.driver *.uploadpack *.receivepack core.fsmonitor core.hookspath core.askpass core.gitproxy "
    "core.worktree diff.external interactive.difffilter init.templatedir imap.tunnel man.viewer "
    "remote.*.vcs submodule.*.update pager.* filter.* hook.* url.* protocol.* sendemail.* "
    "instaweb.* lfs.customtransfer.* lfs.extension.*";

bool git_key_matches(const char *key, const char *pattern)
{
    return fnmatch(pattern, key, 0) == 0;
}

static bool is_listed(const char *list, const char *word)
{
    cleanup_free char *copy = copy_string(list);
    for (char *rest = copy; rest;) {
        if (git_key_matches(word, strsep(&rest, " ")))
            return true;
    }
    return false;
}

/* Cannot be taken for an option, and is one line. */
static bool is_plain(const char *text)
{
    for (const char *c = text; *c; c++) {
        if (iscntrl((unsigned char)*c))
            return false;
    }
    return text[0] != '-';
}

static bool is_path(const char *url)
{
    return url[strcspn(url, ":/")] != ':' || starts_with(url, "file://");
}

/* Any other scheme, and NAME::ADDRESS, names a helper program. */
static bool is_network_url(const char *url)
{
    if (is_path(url) || !is_plain(url) || strstr(url, "@-") || strstr(url, "[-"))
        return false;
    const char *colon = strchr(url, ':');
    if (!starts_with(colon, "://"))
        return colon[1] != ':' && colon[1] != '-';
    return is_listed("https://* http://* ssh://* git://*", url) && colon[3] != '-';
}

static bool is_builtin_url(const char *url)
{
    return is_network_url(url) || (is_path(url) && is_plain(url));
}

/* A push to a folder runs that folder's hooks. Git also tries the name with ".git" after it. */
static bool is_path_out_of_reach(const struct git_change *change, const char *url)
{
    const char *path = url + (starts_with(url, "file://") ? strlen("file://") : 0);
    if (path[0] != '/' || !is_plain(path) || strchr(path, '%'))
        return false;
    struct arena *arena = change->after->arena;
    const char *resolved = git_resolve(arena, "/", path);
    return resolved && string_equal(resolved, path) && !git_reach_touches(change->reach, path) &&
           !git_reach_touches(change->reach, arena_printf(arena, "%s.git", path));
}

static bool is_safe_remote_url(const struct git_change *change, const char *url)
{
    for (const struct git_setting *old = NULL; (old = git_config_next(change->before, old));) {
        if (string_equal(old->value, url) && is_listed(remote_urls, old->key))
            return true;
    }
    return is_network_url(url) || is_path_out_of_reach(change, url);
}

/* Git takes the name of a remote that has no URL for a path, so each must keep a safe one. */
static bool is_safe_remote(const struct git_change *change, struct span name)
{
    const char *key = arena_printf(change->after->arena, "remote.%.*s.url", SPAN_ARG(name));
    const struct git_setting *url = git_config_find(change->after, key, NULL);
    if (!url || memchr(name.data, ':', name.size))
        return false;
    for (; url; url = git_config_find(change->after, key, url)) {
        if (!is_safe_remote_url(change, url->value))
            return false;
    }
    return true;
}

/* A checkout writes there, so it must be a tree that points back, and outside any git folder. */
static bool is_own_tree(const struct git_change *change, const char *path)
{
    struct arena *arena = change->after->arena;
    const char *tree = git_resolve(arena, change->folder, path);
    const char *folder = tree ? git_folder_of(arena, tree) : NULL;
    if (!folder || !string_equal(folder, change->folder) ||
        !string_equal(tree, path_absolute(arena, change->folder, path)))
        return false;
    for (; git_reach_covers(change->reach, tree) && tree[1]; tree = path_parent(arena, tree)) {
        if (string_equal(path_name(tree), ".git") || git_is_folder(arena, tree))
            return false;
    }
    return true;
}

static bool has_safe_subsection(const struct git_change *change, const char *key)
{
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    if (first == last)
        return true;
    return is_plain(first + 1) &&
           (!starts_with(key, "remote.") ||
            is_safe_remote(change, (struct span){first + 1, last - first - 1}));
}

bool git_may_carry_back(const struct git_change *change, const char *key, const char *value)
{
    if (!has_safe_subsection(change, key))
        return false;
    if (is_listed(habits, key) || is_listed(bookkeeping, key))
        return !value || is_plain(value) || git_key_matches(key, "branch.*.description") ||
               git_key_matches(key, "remote.*.tagopt");
    if (is_listed(remote_urls, key))
        return !value || is_safe_remote_url(change, value);
    if (is_listed(remote_names, key))
        return !value || string_equal(value, ".") || is_network_url(value) ||
               is_safe_remote(change, span_of(value));
    if (git_key_matches(key, "submodule.*.url")) /* only ever fetched from, which runs no hook */
        return !value || is_builtin_url(value);
    if (git_key_matches(key, "submodule.*.update"))
        return !value || is_listed("checkout rebase merge none", value);
    return string_equal(key, "core.worktree") && value && is_own_tree(change, value);
}

bool git_is_harmless(const struct git_change *change, const char *key, const char *value)
{
    return git_may_carry_back(change, key, value) ||
           (is_listed(structure, key) && has_safe_subsection(change, key));
}

bool git_runs_program(const struct git_change *change, const char *key, const char *value)
{
    if (git_is_harmless(change, key, value))
        return false;
    if (starts_with(key, "alias."))
        return value[0] == '!' || value[0] == '-';
    if (is_listed(remote_urls, key) || is_listed(remote_names, key) ||
        git_key_matches(key, "submodule.*.url"))
        return !is_builtin_url(value);
    return is_listed(programs, key);
}

/* An alias is free text, and some people keep a credential in one. */
static bool may_hold_secret(const char *value)
{
    static const char *const signs[] = {"://", "token", "passw", "secret", "authoriz", "bearer"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (strcasestr(value, signs[i]))
            return true;
    }
    return false;
}

bool git_is_preference(const char *key, const char *value)
{
    if (starts_with(key, "alias.") && may_hold_secret(value))
        return false;
    return is_listed(habits, key) || is_listed(preferences, key);
}
