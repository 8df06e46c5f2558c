/* Takes out the hooks, settings and pointers by which the host's git would run the agent's code. */
#include "broker/git/edit.h"
#include "broker/git/files.h"
#include "broker/git/finish/finish.h"
#include "broker/git/layout.h"
#include "broker/git/settings.h"
#include "broker/probe.h"
#include "common/file.h"

static void warn(const char *path, const struct error *err)
{
    report("warning: cannot make %s safe: %s. Check it before you run git there", path,
           err->message);
}

/* A link is removed, since it would work as well under another name. */
static bool take_out(struct arena *arena, const char *path, const char *why, struct error *err)
{
    char link[PATH_MAX] = "";
    if (readlink(path, link, sizeof link - 1) < 0) {
        const char *aside = git_set_aside(arena, path, err);
        if (aside)
            report("%s: %s. It is now %s; rename it back if you trust it", path, why, aside);
        return aside;
    }
    cleanup_fd int folder = git_open_folder(path_parent(arena, path), err);
    if (folder < 0)
        return false;
    if (unlinkat(folder, path_name(path), 0) < 0)
        return fail_errno(err, "cannot remove it");
    report("%s: %s. It was a link to %s, and is removed", path, why, link);
    return true;
}

/* A redirected file is changed by the user, and by the agent only in the moment when its guard is
 * being put back, so only what is known to be dangerous goes. Elsewhere only the harmless stays. */
static bool must_go(const struct git_known_config *known, const struct git_change *change,
                    const struct git_setting *setting)
{
    if (git_config_has(change->before, setting->key, setting->value))
        return false;
    return known->redirected ? git_runs_program(change, setting->key, setting->value)
                             : !git_is_harmless(change, setting->key, setting->value);
}

static bool filter_config(const struct git_record *record, const struct git_known_config *known,
                          struct git_edit *edit, struct error *err)
{
    struct arena *arena = record->arena;
    struct git_config before = {arena};
    if (!git_config_parse(&before, known->text, err))
        return false;
    struct git_change change = {path_parent(arena, known->entry), &before, &edit->config,
                                &record->reach};

    /* All are judged before any is removed, since one verdict can depend on another setting. */
    cleanup_vec VEC(struct git_setting *) going = {0};
    for (struct git_setting *each = NULL; (each = git_config_next(&edit->config, each));) {
        if (must_go(known, &change, each))
            vec_push(&going, each);
    }
    if (going.count == 0)
        return true;

    struct git_config removed = {arena};
    cleanup_buffer struct buffer keys = {0};
    VEC_EACH (each, &going) {
        (*each)->removed = true;
        git_name_key(&keys, (*each)->key);
        if (git_key_has_section((*each)->key))
            git_config_add(&removed, (*each)->key, (*each)->value);
    }
    cleanup_buffer struct buffer text = {0};
    git_config_render(&removed, &text);
    const char *kept = git_keep_beside(arena, known->file, buffer_span(&text), err);
    if (!kept || !git_edit_save(edit, err))
        return false;
    report("%s: took out settings that appeared during the session and may run programs: %s. "
           "If you trust them, append %s to it",
           known->file, keys.data, kept);
    return true;
}

static bool is_unchanged(const struct git_known_config *known)
{
    cleanup_buffer struct buffer text = {0};
    struct stat status;
    struct error ignored;
    if (probe_lstat(known->file, &status) < 0)
        return true;
    return S_ISREG(status.st_mode) && (status.st_nlink == 1 || known->text.size) &&
           file_read(AT_FDCWD, known->file, known->text.size, &text, &ignored) &&
           span_equal(buffer_span(&text), known->text);
}

static void disarm_config(const struct git_record *record, const struct git_known_config *known)
{
    if (is_unchanged(known))
        return;
    CLEANUP(git_edit_close) struct git_edit edit;
    struct error err;
    if (git_edit_open(&edit, record->arena, known->file, &err) &&
        filter_config(record, known, &edit, &err))
        return;
    const char *why = arena_printf(record->arena, "cannot be checked (%s)", err.message);
    if (!take_out(record->arena, known->file, why, &err) ||
        !git_create_file(known->file, known->text, &err))
        warn(known->file, &err);
}

static void disarm_new_config(const struct git_record *record, const char *folder, const char *name)
{
    const char *entry = git_join(record->arena, folder, name);
    VEC_EACH (known, &record->configs) {
        if (string_equal(known->entry, entry))
            return;
    }
    disarm_config(record, &(struct git_known_config){entry, entry, SPAN("")});
}

static bool may_hold_hooks(const char *path)
{
    struct error err;
    cleanup_dir DIR *hooks = git_list_folder(path, &err);
    if (!hooks)
        return err.code != ENOENT;
    for (const struct dirent *entry; (entry = probe_next_entry(hooks));) {
        if (!git_key_matches(entry->d_name, "*.sample"))
            return true;
    }
    return false;
}

static void disarm_folder(const struct git_record *record, const char *folder)
{
    disarm_new_config(record, folder, "config.worktree");
    VEC_EACH (guarded, &record->guarded_folders) {
        if (string_equal(*guarded, folder))
            return;
    }
    disarm_new_config(record, folder, "config");
    const char *hooks = git_join(record->arena, folder, "hooks");
    struct error err;
    if (may_hold_hooks(hooks) &&
        !take_out(record->arena, hooks, "these hooks appeared during the session", &err))
        warn(hooks, &err);
}

/* A new pointer may lead to a git folder within reach, which is guarded or gets disarmed. */
static bool is_acceptable(const struct git_record *record, const struct git_pointer *pointer)
{
    VEC_EACH (known, &record->pointers) {
        if (string_equal(known->entry, pointer->entry) &&
            string_equal(known->target, pointer->target))
            return true;
    }
    if (!pointer->target[0] || !git_reach_covers(&record->reach, pointer->target))
        return false;
    if (!string_equal(path_name(pointer->entry), "commondir"))
        return true;
    const char *owner =
        git_worktree_owner(record->arena, path_parent(record->arena, pointer->entry));
    return owner && string_equal(owner, pointer->target);
}

static void disarm_pointer(const struct git_record *record, const char *entry)
{
    struct arena *arena = record->arena;
    bool of_worktree = string_equal(path_name(entry), "commondir") &&
                       git_worktree_owner(arena, path_parent(arena, entry));
    struct error err;
    if (!take_out(arena, entry, "since the session it leads git to an unexpected place", &err) ||
        (of_worktree && !git_create_file(entry, SPAN("../..\n"), &err)))
        warn(entry, &err);
}

/* Returns whether it changed a pointer, and so where git goes. */
static bool disarm_once(const struct git_record *record)
{
    CLEANUP(git_survey_free) struct git_survey survey = {record->arena, &record->reach};
    git_survey_workspace(&survey, record->root);
    VEC_EACH (known, &record->pointers) {
        if (string_equal(path_name(known->entry), ".git"))
            git_survey_tree(&survey, path_parent(record->arena, known->entry));
    }
    if (survey.incomplete)
        warn(record->root, &survey.error);

    bool changed = false;
    VEC_EACH (pointer, &survey.pointers) {
        if (!is_acceptable(record, pointer)) {
            disarm_pointer(record, pointer->entry);
            changed = true;
        }
    }
    VEC_EACH (folder, &survey.folders) {
        if (git_reach_covers(&record->reach, folder->path))
            disarm_folder(record, folder->path);
    }
    return changed;
}

void git_disarm(const struct git_record *record)
{
    VEC_EACH (known, &record->configs)
        disarm_config(record, known);
    if (disarm_once(record))
        disarm_once(record);
    struct error err;
    if (!probes_were_sound(&err))
        warn(record->root, &err);
}
