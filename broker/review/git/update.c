/* Writes the accepted refs to the real repository, which it makes if it is new. */
#include <stdio.h>

#include "broker/git/files.h"
#include "broker/git/layout.h"
#include "broker/review/git/run.h"
#include "broker/review/layer.h"
#include "common/file.h"
#include "common/order.h"

static const char *reason(const struct repository *repository)
{
    return arena_printf(repository->arena, "weir: apply %s", repository->review->name);
}

/* It is made under another name, so that an interruption leaves no half of one. */
bool update_create_repository(struct repository *repository, struct error *err)
{
    struct arena *arena = repository->arena;
    const char *resolved = git_resolve(arena, "/", repository->tree);
    if (!resolved || !string_equal(resolved, repository->tree) || git_exists(repository->folder))
        return fail(err, "something else is in the place of %s", repository->folder);
    if (!make_directories(repository->tree, 0777, err) || !git_scratch_make(repository, err))
        return false;
    cleanup_fd int tree = git_open_folder(repository->tree, err);
    if (tree < 0)
        return false;
    struct repository partial = *repository;
    partial.tree = git_join(arena, repository->tree, ".weir-new-repository");
    partial.folder = git_join(arena, partial.tree, ".git");
    git_remove_tree(tree, path_name(partial.tree));
    if (mkdir(partial.tree, 0700) < 0)
        return fail_errno(err, "cannot create %s", partial.tree);

    const char *branch = ref_target(refs_value(&repository->inside, "HEAD"));
    cleanup_inside struct inside scratch = inside_open_real(repository->scratch);
    struct git_run run = {IN_REAL};
    bool is_made =
        run_git(&partial, run, err, "init", "--quiet",
                repository->is_sha256 ? "--object-format=sha256" : "--object-format=sha1") &&
        (!branch || !starts_with(branch, "refs/heads/") ||
         run_git(&partial, run, err, "symbolic-ref", "HEAD", branch)) &&
        (inside_copy(&scratch, "shallow", git_join(arena, partial.folder, "shallow"), err) ||
         err->code == ENOENT);
    /* What it starts with is no change of the user's. */
    is_made = is_made && repository_locate(&partial) &&
              (partial.is_new = false, repository_read_real(&partial, err));
    partial.base = partial.real;
    is_made = is_made && base_save(&partial, err) &&
              (renameat(AT_FDCWD, partial.folder, tree, ".git") == 0 ||
               fail_errno(err, "cannot create %s", repository->folder));
    git_remove_tree(tree, path_name(partial.tree));
    if (!is_made)
        return false;
    repository->real = repository->base = partial.real;
    VEC_EACH (move, &repository->moves)
        move->from = refs_value(&repository->real, move->ref->name);
    return true;
}

static void hand_over(int parent, const char *name, const struct stat *model, int depth)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (status.st_uid == 0 && (S_ISDIR(status.st_mode) || status.st_nlink == 1))
        (void)!fchownat(parent, name, model->st_uid, model->st_gid, AT_SYMLINK_NOFOLLOW);
    cleanup_fd int folder = S_ISDIR(status.st_mode) && depth ? layer_open_folder(parent, name) : -1;
    cleanup_dir DIR *listing = folder < 0 ? NULL : layer_list(folder);
    for (const char *inner; listing && (inner = next_name(listing));)
        hand_over(folder, inner, model, depth - 1);
}

void update_hand_over(const struct repository *repository)
{
    struct stat model;
    struct repository now = *repository; /* a new one may not have been made */
    const char *owned =
        repository->is_new ? repository->review->layers.items[0].real : repository->common;
    if (geteuid() == 0 && stat(owned, &model) == 0 && model.st_uid != 0 &&
        repository_locate(&now) && string_equal(now.common, repository->common))
        hand_over(AT_FDCWD, repository->common, &model, LAYER_MOST_DEPTH);
}

bool update_keep_replaced(const struct repository *repository, const char *id, const char *what,
                          struct error *err)
{
    const char *message = arena_printf(repository->arena, "%s: was %s", reason(repository), what);
    return run_git(repository, (struct git_run){IN_REAL}, err, "update-ref", "--create-reflog",
                   "-m", message, REPLACED_REF, id);
}

static bool transact(const struct repository *repository, const struct buffer *commands,
                     struct error *err)
{
    return !commands->size ||
           run_git(repository, ((struct git_run){IN_REAL, buffer_span(commands)}), err,
                   "update-ref", "--no-deref", "-m", reason(repository), "--stdin");
}

/* Deletions go first and apart: git cannot free a name and use it in one transaction. */
static bool move_plain_refs(const struct repository *repository, struct error *err)
{
    cleanup_buffer struct buffer deletions = {0};
    cleanup_buffer struct buffer updates = {0};
    VEC_EACH (move, &repository->moves) {
        const char *name = move->ref->name, *to = move->ref->value;
        if (!move->is_accepted || ref_target(to) || starts_with(name, STASH_ENTRY))
            continue;
        if (move->kind == MOVE_CONFLICT) {
            const char *aside = move_aside_name(repository, move);
            if (to[0] && !string_equal(refs_value(&repository->real, aside), to))
                buffer_printf(&updates, "create %s %s\n", aside, to);
            continue;
        }
        /* A deleted ref loses its reflog, and others may have none. */
        bool has_reflog = to[0] && git_exists(arena_printf(repository->arena, "%s/logs/%s",
                                                           repository->common, name));
        if ((move->kind == MOVE_DELETED || move->kind == MOVE_REWRITTEN) && !has_reflog &&
            !update_keep_replaced(repository, move->from, name, err))
            return false;
        if (!to[0])
            buffer_printf(&deletions, "delete %s %s\n", name, move->from);
        else if (move->kind == MOVE_CREATED)
            buffer_printf(&updates, "create %s %s\n", name, to);
        else if (move->kind != MOVE_SWITCHED)
            buffer_printf(&updates, "update %s %s %s\n", name, to, move->from);
    }
    return transact(repository, &deletions, err) && transact(repository, &updates, err);
}

static int compare_ages(const void *left, const void *right)
{
    const struct ref *a = left, *b = right;
    return ORDER(a->order, b->order);
}

static bool push_stashes(const struct repository *repository, struct error *err)
{
    cleanup_vec VEC(struct ref) entries = {0};
    VEC_EACH (move, &repository->moves) {
        if (move->is_accepted && starts_with(move->ref->name, STASH_ENTRY))
            vec_push(&entries, *move->ref);
    }
    if (entries.count)
        qsort(entries.items, entries.count, sizeof *entries.items, compare_ages);
    VEC_EACH (entry, &entries) {
        const char *message = entry->message[0] ? entry->message : reason(repository);
        if (!run_git(repository, (struct git_run){IN_REAL}, err, "update-ref", "--create-reflog",
                     "-m", message, "refs/stash", entry->value))
            return false;
    }
    return true;
}

/* Git has no compare-and-swap for a symbolic ref before 2.46, so this looks just beforehand. */
static bool move_pointer(const struct repository *repository, const struct move *move,
                         struct error *err)
{
    const char *name = move->ref->name, *to = move->ref->value;
    struct repository now = *repository;
    now.is_new = false;
    if (!repository_read_real(&now, err))
        return false;
    if (!string_equal(refs_value(&now.real, name), move->from))
        return fail(err, "%s has just changed in the real repository", name);
    struct git_run run = {IN_REAL};
    if (ref_target(to))
        return run_git(repository, run, err, "symbolic-ref", "-m", reason(repository), name,
                       ref_target(to));
    return run_git(repository, run, err, "update-ref", "--no-deref", "-m", reason(repository), name,
                   to);
}

bool update_refs(struct repository *repository, struct error *err)
{
    if (!move_plain_refs(repository, err) || !push_stashes(repository, err))
        return false;
    VEC_EACH (move, &repository->moves) {
        if (move->is_accepted && move->kind != MOVE_CONFLICT &&
            (move->kind == MOVE_SWITCHED || ref_target(move->ref->value)) &&
            !move_pointer(repository, move, err))
            return false;
    }
    return true;
}
