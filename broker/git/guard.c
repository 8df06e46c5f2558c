#include "broker/git/guard.h"

#include "broker/git/files.h"
#include "broker/git/layout.h"
#include "broker/git/logins.h"
#include "broker/git/private.h"
#include "broker/probe.h"
#include "common/file.h"

#define COPIES_IN_SANDBOX "/run/weir/git"
#define INCLUDED_IN_SANDBOX "/run/weir/git-included"

struct guarding {
    struct view *view;
    struct git_record *record;
    struct arena *arena;
    struct git_survey survey;
};

static bool within_reach(const struct guarding *guarding, const char *path)
{
    return git_reach_covers(&guarding->record->reach, path);
}

/* Keeps what `path` leads to as it is, or absent. */
static bool freeze(struct guarding *guarding, const char *path, struct error *err)
{
    if (probe_access(path, F_OK) == 0)
        return view_guard(guarding->view, GUARD_READ_ONLY, path, NULL, err);
    if (errno == EACCES && !within_reach(guarding, path)) /* another user's */
        return true;
    const char *end = git_resolve(guarding->arena, "/", path);
    return view_guard(guarding->view, GUARD_PIN, path, NULL, err) &&
           (!end || view_guard(guarding->view, GUARD_ABSENT, end, NULL, err));
}

static bool guard_hooks(struct guarding *guarding, const char *path, struct error *err)
{
    /* Git does not show an empty folder, and a guard against its appearing would end the session.
     */
    const char *folder = git_resolve(guarding->arena, "/", path);
    struct error ignored;
    bool exists = folder && (git_exists(folder) || (within_reach(guarding, folder) &&
                                                    make_directories(folder, 0777, &ignored)));
    if (!freeze(guarding, path, err))
        return false;
    cleanup_dir DIR *hooks = exists ? probe_opendir(folder) : NULL;
    for (const struct dirent *entry; hooks && (entry = probe_next_entry(hooks));) {
        if ((entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) &&
            !freeze(guarding, git_join(guarding->arena, folder, entry->d_name), err))
            return false;
    }
    return true;
}

/* A relative core.hooksPath is taken from each working tree that the setting applies to: those of
 * the git folder `owner`, or all if that is NULL. */
static bool guard_hooks_path(struct guarding *guarding, const struct git_sources *sources,
                             const char *owner, const char *value, struct error *err)
{
    const char *path = git_expand_path(sources, NULL, value);
    if (path)
        return guard_hooks(guarding, path, err);
    VEC_EACH (tree, &guarding->survey.trees) {
        if (owner && !string_equal(tree->folder, owner) && !string_equal(tree->common, owner))
            continue;
        path = git_expand_path(sources, tree->path, value);
        if (path && !guard_hooks(guarding, path, err))
            return false;
    }
    return true;
}

/* Guards the files of `sources` from `first` on, and the hooks that any of them names. */
static bool guard_sources(struct guarding *guarding, const struct git_sources *sources,
                          size_t first, const char *owner, struct error *err)
{
    for (size_t i = first; i < sources->files.count; i++) {
        if (!freeze(guarding, sources->files.items[i].path, err))
            return false;
    }
    VEC_EACH (each, &sources->values) {
        if (string_equal(each->key, "core.hookspath") &&
            !guard_hooks_path(guarding, sources, owner, each->value, err))
            return false;
    }
    return true;
}

static bool is_hidden(const struct view *view, const char *path)
{
    VEC_EACH (guard, &view->plan.guards) {
        if (guard->kind == GUARD_HIDE && path_below(path, guard->path))
            return true;
    }
    return false;
}

static bool redirect(struct guarding *guarding, struct git_known_config *known, struct error *err)
{
    if (is_hidden(guarding->view, known->file)) /* a copy would give it away */
        return true;
    known->redirected = true;
    known->copy_text = git_private_copy_text(guarding->record, guarding->view, known);
    const char *name = git_record_copy_name(guarding->record, known);
    return view_guard(guarding->view, GUARD_REDIRECT, known->entry,
                      git_join(guarding->view->arena, COPIES_IN_SANDBOX, name), err);
}

/* One in the working tree is left alone: git would commit the link that covers it. */
static bool clean_included(struct guarding *guarding, const char *folder,
                           const struct git_source *included, struct error *err)
{
    struct view *view = guarding->view;
    const char *file = git_resolve(guarding->arena, "/", included->path);
    if (!file || !included->text.data || !path_below(file, folder) || is_hidden(view, file))
        return true;
    struct span shown = git_withhold_logins(guarding->arena, view, file, included->text);
    if (span_equal(shown, included->text))
        return true;
    const char *copy =
        arena_printf(view->arena, INCLUDED_IN_SANDBOX "/%zu", view->plan.mounts.count);
    view_add(view, MOUNT_FILE, copy, arena_span(guarding->arena, shown));
    return view_guard(view, GUARD_REDIRECT, file, copy, err);
}

enum config_use {
    CONFIG_IN_USE,    /* git reads it, so it must exist in order to be redirected */
    CONFIG_IF_THERE,  /* git ignores it for now; if it appears, it is checked at the end */
    CONFIG_UNGUARDED, /* checked at the end */
};

static bool guard_config(struct guarding *guarding, const char *folder, const char *name,
                         enum config_use use, struct error *err)
{
    struct git_record *record = guarding->record;
    const char *entry = git_join(guarding->view->arena, folder, name);
    if (!git_exists(entry)) {
        if (use != CONFIG_IN_USE || !within_reach(guarding, entry))
            return true;
        if (!git_create_file(entry, SPAN(""), err) && err->code != EEXIST)
            return false;
    }

    CLEANUP(git_sources_free)
    struct git_sources sources = {guarding->arena, guarding->view->workspace->home, &record->reach};
    if (!git_sources_add(&sources, entry, err) ||
        !guard_sources(guarding, &sources, 1, folder, err))
        return false;
    for (size_t i = 1; i < sources.files.count; i++) {
        if (!clean_included(guarding, folder, &sources.files.items[i], err))
            return false;
    }
    const char *file = git_resolve(guarding->arena, folder, name);
    struct span text = sources.files.items[0].text;
    if (!file || !text.data || !within_reach(guarding, file)) {
        /* A link that is there already. Its text is never compared. */
        if (within_reach(guarding, entry))
            vec_push(&record->configs, (struct git_known_config){entry, "", SPAN("")});
        return freeze(guarding, entry, err);
    }
    vec_push(&record->configs, (struct git_known_config){entry, file, text});
    return use == CONFIG_UNGUARDED ||
           redirect(guarding, &record->configs.items[record->configs.count - 1], err);
}

static bool uses_worktree_config(const struct guarding *guarding, const char *common)
{
    VEC_EACH (known, &guarding->record->configs) {
        struct git_config config = {guarding->arena};
        struct error ignored;
        if (string_equal(known->entry, git_join(guarding->arena, common, "config")) &&
            git_config_parse(&config, known->text, &ignored))
            return git_config_get(&config, "extensions.worktreeconfig");
    }
    return false;
}

static bool is_linked(const struct git_folder *folder)
{
    return !string_equal(folder->path, folder->common);
}

/* A guard would keep `git worktree remove` and `prune` from working, so other worktrees that the
 * sandbox can write, or that are gone, are checked at the end instead, as new ones are. */
static bool is_removable(const struct guarding *guarding, const struct git_folder *folder)
{
    if (!is_linked(folder) || !git_worktree_owner(guarding->arena, folder->path))
        return false;
    VEC_EACH (tree, &guarding->survey.trees) {
        if (string_equal(tree->folder, folder->path) &&
            path_below(guarding->record->root, tree->path))
            return false;
    }
    return true;
}

static bool guard_main_folder(struct guarding *guarding, const char *folder, struct error *err)
{
    struct arena *arena = guarding->view->arena;
    vec_push(&guarding->record->guarded_folders, folder);
    return guard_config(guarding, folder, "config", CONFIG_IN_USE, err) &&
           guard_hooks(guarding, git_join(arena, folder, "hooks"), err) &&
           view_guard(guarding->view, GUARD_ABSENT, git_join(arena, folder, "commondir"), NULL,
                      err);
}

static bool guard_worktree_files(struct guarding *guarding, const struct git_folder *folder,
                                 struct error *err)
{
    if (is_removable(guarding, folder))
        return guard_config(guarding, folder->path, "config.worktree", CONFIG_UNGUARDED, err);
    enum config_use use =
        uses_worktree_config(guarding, folder->common) ? CONFIG_IN_USE : CONFIG_IF_THERE;
    return guard_config(guarding, folder->path, "config.worktree", use, err) &&
           (!is_linked(folder) ||
            freeze(guarding, git_join(guarding->view->arena, folder->path, "gitdir"), err));
}

/* In the sandbox a worktree that it can't see looks deleted, and git would prune its folder. */
static bool seal_other_worktrees(struct guarding *guarding, bool *sealed, struct error *err)
{
    VEC_EACH (folder, &guarding->survey.folders) {
        if (!is_removable(guarding, folder) || !within_reach(guarding, folder->path) ||
            !folder->tree || within_reach(guarding, folder->tree) || !git_exists(folder->tree))
            continue;
        if (!view_guard(guarding->view, GUARD_READ_ONLY, folder->path, NULL, err))
            return false;
        vec_push(&guarding->record->reach.places, (struct git_place){folder->path, false});
        *sealed = true;
    }
    return true;
}

static bool guard_pointer(struct guarding *guarding, const struct git_pointer *pointer,
                          struct error *err)
{
    if (!within_reach(guarding, pointer->entry))
        return true;
    vec_push(&guarding->record->pointers, *pointer);
    const char *parent = path_parent(guarding->arena, pointer->entry);
    VEC_EACH (folder, &guarding->survey.folders) {
        if ((string_equal(folder->path, pointer->target) || string_equal(folder->path, parent)) &&
            is_removable(guarding, folder))
            return true;
    }
    struct stat status;
    if (probe_stat(pointer->entry, &status) == 0 && S_ISDIR(status.st_mode))
        return view_guard(guarding->view, GUARD_PIN, pointer->entry, NULL, err);
    return freeze(guarding, pointer->entry, err);
}

static bool guard_survey(struct guarding *guarding, struct error *err)
{
    VEC_EACH (folder, &guarding->survey.folders) {
        if (!is_linked(folder) && !guard_main_folder(guarding, folder->path, err))
            return false;
    }
    VEC_EACH (folder, &guarding->survey.folders) {
        if (!guard_worktree_files(guarding, folder, err))
            return false;
    }
    VEC_EACH (pointer, &guarding->survey.pointers) {
        if (!guard_pointer(guarding, pointer, err))
            return false;
    }
    return true;
}

static bool save_and_show_copies(struct view *view, struct git_record *record, struct error *err)
{
    if (!git_record_save(record, view->workspace, err))
        return false;
    if (git_exists(record->copies))
        view_add(view, MOUNT_WRITE, COPIES_IN_SANDBOX, arena_string(view->arena, record->copies));
    return true;
}

bool git_guard_all(struct view *view, struct git_record *record, const struct git_sources *global,
                   bool *sealed, struct error *err)
{
    struct guarding guarding = {view, record, record->arena, {record->arena, &record->reach}};
    git_survey_workspace(&guarding.survey, record->root);
    if (guarding.survey.incomplete)
        *err = guarding.survey.error;
    bool guarded = !guarding.survey.incomplete && seal_other_worktrees(&guarding, sealed, err) &&
                   guard_survey(&guarding, err) && guard_sources(&guarding, global, 0, NULL, err);
    git_survey_free(&guarding.survey);
    return guarded && save_and_show_copies(view, record, err);
}
