#include "broker/review/changes/hazards.h"

#include <fnmatch.h>

#include "broker/config/settings.h"
#include "broker/git/files.h"
#include "broker/git/layout.h"
#include "broker/git/settings.h"
#include "broker/git/sources.h"
#include "broker/git/survey.h"
#include "broker/review/changes/tracked.h"
#include "common/file.h"
#include "common/order.h"
#include "common/text/fold.h"
#include "common/text/text.h"

#define HOOK "is run as a git hook, or says what is"
#define GIT_SETTINGS "is git's configuration"
#define REPOSITORY "is part of a repository, whose hooks and settings git would obey"
#define WEIR "configures Weir"

enum {
    MOST_LINK_DEPTH = 3, /* how far down a folder such as .vscode is searched for links */
    MOST_LINK_ROUNDS = 40,
};

/* Names in lower case, which count in any folder, with all that lies below them. */
static const struct family {
    const char *hazard;
    const char *const *names;
} families[] = {
    {"is run by a shell that enters the folder",
     (const char *const[]){".envrc", ".envrc.*", ".direnv", ".autoenv*", ".rvmrc", "mise.toml",
                           "mise.*.toml", ".mise.toml", ".mise.*.toml", ".mise", NULL}},
    {HOOK, (const char *const[]){".husky", ".huskyrc*", ".githooks", ".git-hooks",
                                 ".pre-commit-config.y*ml", "lefthook*.*ml", ".lefthook*",
                                 ".lintstagedrc*", "lint-staged.config.*", NULL}},
    {GIT_SETTINGS,
     (const char *const[]){".gitconfig", ".gitmodules", ".gitattributes", ".lfsconfig", NULL}},
    {"holds tasks or settings that an editor runs", (const char *const[]){".vscode",
                                                                          "*.code-workspace",
                                                                          ".idea",
                                                                          ".zed",
                                                                          ".fleet",
                                                                          ".helix",
                                                                          ".exrc",
                                                                          ".vimrc",
                                                                          ".lvimrc",
                                                                          ".nvimrc",
                                                                          ".nvim.lua",
                                                                          ".lazy.lua",
                                                                          ".dir-locals*.el",
                                                                          "*.sublime-project",
                                                                          ".devcontainer",
                                                                          ".devcontainer.json",
                                                                          ".vim",
                                                                          ".neoconf.json",
                                                                          ".run",
                                                                          NULL}},
    {WEIR, (const char *const[]){SETTINGS_FILE, "*.dw", NULL}},
    {"configures a coding agent, which runs the hooks and servers that it names",
     (const char *const[]){".mcp.json", ".claude", ".codex", ".gemini", ".agents", ".cursor",
                           ".windsurf", ".continue", ".roo", ".kiro", ".amazonq", ".opencode",
                           "opencode.json*", ".aider.conf.yml", NULL}},
    {"is part of a repository, whose hooks and settings its tool would obey",
     (const char *const[]){".hg", ".jj", ".sl", NULL}},
};

/* A path in the workspace that is a hazard because something names it or links to it. */
struct named {
    const char *folded;
    const char *hazard;
    bool is_on_the_way; /* only the entry itself counts, as a link could redirect what follows */
};

struct search {
    struct changes *changes;
    struct arena *arena;
    const char *root;
    const char *home;
    const char *hazard; /* of the path that is being resolved */
    VEC(struct named) named;
    VEC(struct span) heads; /* the folders in which a HEAD changes */
};

/* Some file systems ignore these in a name. */
static bool is_invisible(uint32_t c)
{
    return (c >= 0x200C && c <= 0x200F) || (c >= 0x202A && c <= 0x202E) ||
           (c >= 0x206A && c <= 0x206F) || c == 0xFEFF;
}

/* Adds the spelling that all names share which some file system takes for this one. */
static void add_folded_name(struct buffer *out, struct span name)
{
    size_t start = out->size;
    while (name.size) {
        uint32_t c = 0;
        size_t size = utf8_decode(name, &c) ?: 1;
        if (!is_invisible(c))
            key_add_folded(out, (struct span){name.data, size});
        name = span_after(name, size);
    }
    while (out->size > start && strchr(". ", out->data[out->size - 1]))
        buffer_resize(out, out->size - 1);
}

static void add_folded_path(struct buffer *out, const char *path)
{
    struct span rest = span_of(path), name;
    while (span_cut(&rest, '/', &name)) {
        add_folded_name(out, name);
        buffer_add_char(out, '/');
    }
    add_folded_name(out, name);
}

static const char *hazard_of_name(const char *folded)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const char *const *name = families[i].names; *name; name++) {
            if ((**name == '*' || **name == *folded) && fnmatch(*name, folded, 0) == 0)
                return families[i].hazard;
        }
    }
    return NULL;
}

/* Git also refuses to write these spellings, which mean `.git` on NTFS. */
static bool is_dot_git(const char *folded)
{
    for (const char *part = folded; part; part = strchr(part, '\\')) {
        struct span rest = span_of(part += *part == '\\');
        if ((span_skip(&rest, ".git") || span_skip(&rest, "git~1")) &&
            strchr("\\:", rest.data[strspn(rest.data, ". ")]))
            return true;
    }
    return false;
}

/* Packages ship their authors' editor settings by the dozen, and nobody works in there. */
static void judge_names(struct search *search, struct change *change)
{
    bool is_in_package = false;
    struct span rest = span_of(change->path), name;
    cleanup_buffer struct buffer folded = {0};
    while (rest.size) {
        span_cut(&rest, '/', &name);
        buffer_resize(&folded, 0);
        add_folded_name(&folded, name);
        size_t length = name.data + name.size - change->path;
        if (is_dot_git(buffer_string(&folded))) {
            change->repository = arena_span(search->arena, (struct span){change->path, length});
            change->hazard = REPOSITORY;
            change->hazard_from = length;
            return;
        }
        if (!change->hazard && !is_in_package &&
            (change->hazard = hazard_of_name(buffer_string(&folded))))
            change->hazard_from = length;
        is_in_package |= span_is(name, "node_modules");
    }
}

static bool either_has(const struct changes *changes, struct span folder, const char *name)
{
    for (const int *root = (const int[]){changes->upper, changes->real, -1}; *root >= 0; root++) {
        struct tree_entry entry;
        cleanup_fd int fd = entry_open_folder(*root, folder);
        if (entry_look(fd, name, &entry) && entry.kind != ENTRY_NONE)
            return true;
    }
    return false;
}

static int compare_spans(const void *a, const void *b)
{
    return span_compare(*(const struct span *)a, *(const struct span *)b);
}

/* A commit's files need not be in either tree, so the changes themselves count too. */
static void find_heads(struct search *search)
{
    VEC_EACH (change, &search->changes->list) {
        if (string_equal(path_name(change->path), "HEAD"))
            vec_push(&search->heads, path_folder(change->path));
    }
    if (search->heads.count)
        qsort(search->heads.items, search->heads.count, sizeof(struct span), compare_spans);
}

static bool has_head(const struct search *search, struct span folder)
{
    return (search->heads.count && bsearch(&folder, search->heads.items, search->heads.count,
                                           sizeof folder, compare_spans)) ||
           either_has(search->changes, folder, "HEAD");
}

/* Git takes any folder with the right entries for a bare repository, whatever its name. */
static bool steers_bare_repository(const struct search *search, const char *path)
{
    static const char *const steering[] = {"config", "config.worktree", "commondir", "hooks",
                                           "rebase-merge"};
    const struct changes *changes = search->changes;
    for (struct span rest = span_of(path), name; rest.size;) {
        span_cut(&rest, '/', &name);
        struct span folder = {path, name.data - path};
        for (size_t i = 0; i < COUNT_OF(steering); i++) {
            if (span_is(name, steering[i]) && has_head(search, folder))
                return true;
        }
    }
    struct span folder = path_folder(path);
    return string_equal(path_name(path), "HEAD") &&
           (either_has(changes, folder, "config") || either_has(changes, folder, "objects") ||
            either_has(changes, folder, "commondir"));
}

static void add_named(struct search *search, const char *absolute, bool is_on_the_way)
{
    const char *path = path_below(absolute, search->root);
    if (!path || !*path || path_is_within(path, ".git"))
        return;
    cleanup_buffer struct buffer folded = {0};
    add_folded_path(&folded, path);
    vec_push(&search->named, (struct named){arena_string(search->arena, buffer_string(&folded)),
                                            search->hazard, is_on_the_way});
}

static void on_step(const struct path_step *step, void *context)
{
    add_named(context, step->entry, true);
}

/* Adds where an absolute `path` leads in the real tree, and each entry on the way there. */
static const char *follow(struct search *search, const char *path, const char *hazard)
{
    struct path_walk walk = {on_step, search};
    struct error ignored;
    search->hazard = hazard;
    if (!path || !path_resolve(&walk, "/", path, &ignored))
        return NULL;
    add_named(search, walk.resolved, false);
    const char *resolved = arena_string(search->arena, walk.resolved);
    for (const char *above = resolved; walk.missing && above[1];)
        add_named(search, above = path_parent(search->arena, above), true);
    return resolved;
}

static void follow_links_in(struct search *search, const char *path, const char *hazard, int depth)
{
    cleanup_dir DIR *listing = path && depth > 0 ? opendir(path) : NULL;
    for (const struct dirent *entry; listing && (entry = next_entry(listing));) {
        if (entry->d_type == DT_REG)
            continue;
        const char *inner = git_join(search->arena, path, entry->d_name);
        if (entry->d_type == DT_DIR)
            follow_links_in(search, inner, hazard, depth - 1);
        else
            follow(search, inner, hazard);
    }
}

static void follow_with_links(struct search *search, const char *path, const char *hazard)
{
    follow_links_in(search, follow(search, path, hazard), hazard, MOST_LINK_DEPTH);
}

static void follow_top_names(struct search *search)
{
    cleanup_dir DIR *listing = opendir(search->root);
    for (const struct dirent *entry; listing && (entry = next_entry(listing));) {
        const char *hazard = entry->d_type == DT_REG ? NULL : hazard_of_name(entry->d_name);
        if (hazard)
            follow_with_links(search, git_join(search->arena, search->root, entry->d_name), hazard);
    }
}

static void follow_command(struct search *search, const char *line, const char *hazard)
{
    char *rest = arena_string(search->arena, line);
    for (const char *word; (word = strsep(&rest, " \t\n!;|&<>()'\""));) {
        const char *path = path_absolute(search->arena, search->root, word);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
            follow(search, path, hazard);
    }
}

static void follow_tracked_link(const char *path, void *context)
{
    struct search *search = context;
    struct change change = {path};
    judge_names(search, &change);
    if (!change.hazard || change.repository)
        return;
    struct stat status;
    const char *absolute = git_join(search->arena, search->root, path);
    if (lstat(absolute, &status) == 0 && S_ISLNK(status.st_mode))
        follow_with_links(search, absolute, change.hazard);
}

/* Those that everyday commands run, unlike an alias. */
static bool names_command(const char *key)
{
    static const char *const patterns[] = {
        "filter.*.clean",  "filter.*.smudge",   "filter.*.process",    "diff.external",
        "diff.*.textconv", "diff.*.command",    "merge.*.driver",      "core.sshcommand",
        "core.editor",     "credential.helper", "credential.*.helper", "core.pager"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (git_key_matches(key, patterns[i]))
            return true;
    }
    return false;
}

static void follow_git(struct search *search)
{
    struct git_place workspace = {search->root, true};
    const struct git_reach reach = {{&workspace, 1}}, nowhere = {0};
    CLEANUP(git_survey_free) struct git_survey survey = {search->arena, &reach};
    CLEANUP(git_sources_free) struct git_sources sources = {search->arena, search->home, &nowhere};
    struct error ignored; /* out of reach, nothing is an error */
    git_survey_workspace(&survey, search->root);
    (void)!git_sources_add_global(&sources, &ignored);
    VEC_EACH (folder, &survey.folders) {
        for (const char **name = (const char *[]){"config", "config.worktree", NULL}; *name; name++)
            (void)!git_sources_add(&sources, git_join(search->arena, folder->path, *name),
                                   &ignored);
        follow_with_links(search, git_join(search->arena, folder->path, "hooks"), HOOK);
    }
    VEC_EACH (file, &sources.files)
        follow(search, file->path, GIT_SETTINGS);
    VEC_EACH (each, &sources.values) {
        if (each->value && names_command(each->key))
            follow_command(search, each->value, "is used by a command in git's configuration");
        if (!string_is_among(each->key, (const char *[]){"core.hookspath", "core.fsmonitor", NULL}))
            continue;
        follow_with_links(search, git_expand_path(&sources, search->root, each->value), HOOK);
        VEC_EACH (tree, &survey.trees)
            follow_with_links(search, git_expand_path(&sources, tree->path, each->value), HOOK);
    }
}

static void follow_settings(struct search *search)
{
    const char *path = git_join(search->arena, search->root, SETTINGS_FILE);
    cleanup_buffer struct buffer text = {0};
    struct settings settings = {0};
    struct error ignored;
    if (!file_read(AT_FDCWD, path, SETTINGS_MAX_BYTES, &text, &ignored) ||
        !settings_parse(&settings, &(struct json_file){path, buffer_span(&text)},
                        (struct path_bases){search->root, search->home}, search->arena, &ignored))
        return;
    const struct string_list lists[] = {settings.policy, settings.grammars, settings.ca};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        VEC_EACH (file, &lists[i])
            follow(search, *file, WEIR);
    }
    for (size_t i = 0; i < settings.network.secrets.count; i++) {
        if (settings.secret_sources[i].origin == SECRET_FROM_COMMAND)
            follow_command(search, settings.secret_sources[i].where,
                           "is used by a command that Weir runs on the host for a secret");
    }
}

/* Against those from `first` on. */
static void judge_by_named(const struct search *search, size_t first, struct change *change)
{
    cleanup_buffer struct buffer folded = {0};
    add_folded_path(&folded, change->path);
    for (size_t i = first; i < search->named.count && !change->hazard; i++) {
        const struct named *named = &search->named.items[i];
        if (named->is_on_the_way ? string_equal(buffer_string(&folded), named->folded)
                                 : path_is_within(buffer_string(&folded), named->folded)) {
            change->hazard = named->hazard;
            change->hazard_from = strlen(named->folded);
        }
    }
}

/* A yes to a new link is no yes to what it leads to. */
static void follow_new_link(struct search *search, const struct change *change)
{
    cleanup_buffer struct buffer target = {0};
    struct error ignored;
    if (change->after.kind != ENTRY_LINK ||
        !entry_read(search->changes->upper, change->path, ENTRY_LINK, &target, &ignored))
        return;
    const char *folder =
        arena_printf(search->arena, "%s/%.*s", search->root, SPAN_ARG(path_folder(change->path)));
    follow(search, *target.data == '/' ? target.data : git_join(search->arena, folder, target.data),
           change->hazard);
}

/* A folder that only comes or goes runs nothing. */
static bool can_run(const struct change *change)
{
    return entry_has_contents(&change->before) || entry_has_contents(&change->after);
}

static void judge_by_path(struct search *search, struct change *change)
{
    judge_names(search, change);
    if (!can_run(change) && !change->repository) {
        change->hazard = NULL;
    } else if (!change->hazard && steers_bare_repository(search, change->path)) {
        change->hazard = REPOSITORY;
        change->hazard_from = strcspn(change->path, "/");
    }
    if (change->hazard)
        follow_new_link(search, change);
}

void hazards_find(struct changes *changes, const struct workspace *surroundings)
{
    if (!changes->list.count)
        return;
    struct search search = {changes, changes->arena, changes->review->layers.items[0].real,
                            surroundings->home};
    follow_top_names(&search);
    tracked_scan(changes, follow_tracked_link, &search);
    follow_git(&search);
    follow_settings(&search);
    find_heads(&search);
    VEC_EACH (change, &changes->list)
        judge_by_path(&search, change);
    size_t judged = 0;
    for (int round = 0; judged < search.named.count && round < MOST_LINK_ROUNDS; round++) {
        size_t first = judged;
        judged = search.named.count;
        VEC_EACH (change, &changes->list) {
            if (change->hazard || !can_run(change))
                continue;
            judge_by_named(&search, first, change);
            if (change->hazard)
                follow_new_link(&search, change);
        }
    }
    free(search.named.items);
    free(search.heads.items);
}
