#include "broker/git/survey.h"

#include "broker/git/files.h"
#include "broker/git/index.h"
#include "broker/git/layout.h"
#include "broker/probe.h"
#include "common/file.h"

static void survey_folder(struct git_survey *survey, const char *path);

static void note_failure(struct git_survey *survey, const struct error *err)
{
    if (err->code == ENOENT || err->code == ENOTDIR)
        return;
    survey->incomplete = true;
    survey->error = *err;
}

static void add_pointer(struct git_survey *survey, const char *entry, const char *target)
{
    if (git_reach_covers(survey->reach, entry))
        vec_push(&survey->pointers, (struct git_pointer){entry, target ? target : ""});
}

struct indexed_tree {
    struct git_survey *survey;
    const char *tree;
};

static void survey_gitlink(const char *path, void *context)
{
    const struct indexed_tree *outer = context;
    const char *tree = git_resolve(outer->survey->arena, outer->tree, path);
    if (tree)
        git_survey_tree(outer->survey, tree);
}

static void scan_index(struct git_survey *survey, struct git_index_scan *scan, const char *path)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct error err;
    bool scanned = fd >= 0 ? git_index_scan(scan, fd, &err) : fail_errno(&err, "open");
    if (!scanned)
        probe_failed(err.code, path);
    if (!scanned && git_reach_covers(survey->reach, path)) {
        error_prepend(&err, "cannot read %s", path);
        note_failure(survey, &err);
    }
}

static void survey_gitlinks(struct git_survey *survey, const char *tree, const char *folder)
{
    struct git_index_scan scan = {survey_gitlink, &(struct indexed_tree){survey, tree}};
    scan_index(survey, &scan, git_join(survey->arena, folder, "index"));
    scan.every_entry = scan.unnamed;
    struct error ignored;
    cleanup_dir DIR *listing = git_reach_covers(survey->reach, folder)
                                   ? git_list_folder(folder, &ignored)
                                   : probe_opendir(folder);
    for (const struct dirent *entry; listing && (entry = probe_next_entry(listing));) {
        if (starts_with(entry->d_name, "sharedindex."))
            scan_index(survey, &scan, git_join(survey->arena, folder, entry->d_name));
    }
}

void git_survey_tree(struct git_survey *survey, const char *tree)
{
    VEC_EACH (known, &survey->trees) {
        if (string_equal(known->path, tree))
            return;
    }
    const char *entry = git_join(survey->arena, tree, ".git");
    if (!git_reach_touches(survey->reach, tree) || !git_exists(entry))
        return;

    /* A `.git` folder counts however broken it is: `git init` would revive it, hooks and all. */
    const char *folder = git_folder_of(survey->arena, tree);
    bool in_place = folder && string_equal(folder, entry);
    bool usable = in_place || (folder && git_is_folder(survey->arena, folder));
    const char *common = usable ? git_common_of(survey->arena, folder) : NULL;
    vec_push(&survey->trees, (struct git_tree){tree, usable ? folder : "", common ? common : ""});
    if (!in_place)
        add_pointer(survey, entry, usable ? folder : NULL);
    if (usable) {
        survey_folder(survey, folder);
        survey_gitlinks(survey, tree, folder);
    }
}

/* Searches `modules`, where a name may have slashes in it, or `worktrees`. */
static void search_for_folders(struct git_survey *survey, const char *path)
{
    struct stat status;
    if (!git_reach_covers(survey->reach, path) || probe_lstat(path, &status) < 0)
        return;
    if (S_ISLNK(status.st_mode)) {
        const char *target = git_resolve(survey->arena, "/", path);
        bool usable = target && git_is_folder(survey->arena, target);
        add_pointer(survey, path, usable ? target : NULL);
        if (usable)
            survey_folder(survey, target);
    }
    if (!S_ISDIR(status.st_mode))
        return;
    if (git_is_folder(survey->arena, path)) {
        survey_folder(survey, path);
        /* Git keeps no submodule inside another's folder, but these two may only look like one. */
        const char *name = path_name(path);
        if (!string_equal(name, "modules") && !string_equal(name, "worktrees"))
            return;
    }

    struct error err;
    cleanup_dir DIR *listing = git_list_folder(path, &err);
    if (!listing)
        note_failure(survey, &err);
    for (const struct dirent *entry; listing && (entry = probe_next_entry(listing));) {
        if (entry->d_type != DT_REG)
            search_for_folders(survey, git_join(survey->arena, path, entry->d_name));
    }
}

static void survey_folder(struct git_survey *survey, const char *path)
{
    VEC_EACH (known, &survey->folders) {
        if (string_equal(known->path, path))
            return;
    }
    struct arena *arena = survey->arena;
    const char *common = git_common_of(arena, path);
    const char *tree = git_tree_of(arena, path);
    vec_push(&survey->folders, (struct git_folder){path, common ? common : "", tree});

    if (common != path)
        add_pointer(survey, git_join(arena, path, "commondir"), common);
    if (common)
        survey_folder(survey, common);
    if (tree)
        git_survey_tree(survey, tree);
    search_for_folders(survey, git_join(arena, path, "modules"));
    search_for_folders(survey, git_join(arena, path, "worktrees"));
}

void git_survey_workspace(struct git_survey *survey, const char *root)
{
    /* Git looks upwards for a repository. One that is around the workspace matters even if the
     * workspace has its own, as it may have gitlinks or hooks in there. */
    for (const char *folder = root; folder[1]; folder = path_parent(survey->arena, folder))
        git_survey_tree(survey, folder);
    /* Where `.git` is missing or broken, git tries the folder itself. */
    if (git_is_folder(survey->arena, root))
        survey_folder(survey, root);
}

void git_survey_free(struct git_survey *survey)
{
    free(survey->folders.items);
    free(survey->trees.items);
    free(survey->pointers.items);
}
