/* The agent's index never replaces the real one: its stat data and flags could hide a change from
 * `git status`. Only the entries that differ are carried, through git's own checks. */
#include <stdio.h>

#include "broker/git/layout.h"
#include "broker/review/git/run.h"

#define EMPTY_TREE_SHA1 "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
#define EMPTY_TREE_SHA256 "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"

static const char *tree_of(const struct repository *repository, const char *commit)
{
    if (commit[0])
        return commit;
    return repository->is_sha256 ? EMPTY_TREE_SHA256 : EMPTY_TREE_SHA1;
}

/* Each is ":MODE MODE ID ID STATUS", a NUL, the path and a NUL. They come sorted by path. */
static bool list_staged(const struct repository *repository, struct git_run run, const char *commit,
                        staged_vec *list, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    run.output = &text;
    if (!run_git(repository, run, err, "diff-index", "--cached", "--raw", "-z", "--no-renames",
                 "--ita-invisible-in-index", "--ignore-submodules=none",
                 tree_of(repository, commit), "--"))
        return false;
    struct arena *arena = repository->arena;
    for (struct span rest = buffer_span(&text), line, path, part[4]; span_skip(&rest, ":");) {
        span_cut(&rest, '\0', &line);
        span_cut(&rest, '\0', &path);
        if (!path.size || path.data[0] == '/')
            return fail(err, "it has an entry with the path \"%.*s\"", SPAN_ARG(path));
        for (size_t i = 0; i < COUNT_OF(part); i++)
            span_cut(&line, ' ', &part[i]);
        vec_push(list, (struct staged){
                           arena_span(arena, path),
                           arena_printf(arena, "%.*s %.*s", SPAN_ARG(part[0]), SPAN_ARG(part[2])),
                           arena_printf(arena, "%.*s %.*s", SPAN_ARG(part[1]), SPAN_ARG(part[3])),
                           span_is(line, "U")});
    }
    return true;
}

static bool head_moves(const struct repository *repository)
{
    return !string_equal(moves_head_commit(repository, false), refs_head_commit(&repository->real));
}

/* If only the user has committed, the agent's index is still relative to the old commit. */
static const char *choose_pivot(const struct repository *repository)
{
    return refs_head_commit(head_moves(repository) ? &repository->real : &repository->base);
}

bool staging_read(struct repository *repository, struct error *err)
{
    cleanup_inside struct inside folder =
        inside_open(repository->review, repository->inside_folder);
    repository->has_index = inside_has_changed(&folder, "index") && inside_type(&folder, "index");
    /* The user may have committed since, and nothing says what the agent's is relative to. */
    repository->has_index &=
        head_moves(repository) || !string_equal(refs_head_commit(&repository->base), UNKNOWN_VALUE);
    if (!repository->has_index)
        return true;
    repository->pivot = choose_pivot(repository);
    if (!git_scratch_make(repository, err))
        return false;
    struct string_list names = inside_list(&folder, repository->arena);
    VEC_EACH (name, &names) {
        if ((string_equal(*name, "index") || starts_with(*name, "sharedindex.")) &&
            inside_type(&folder, *name) &&
            !inside_copy(&folder, *name, scratch_path(repository, *name), err))
            return false;
    }
    return list_staged(repository, (struct git_run){IN_VERIFIED}, repository->pivot,
                       &repository->staged, err) ||
           fail_within(err, "cannot read its index");
}

/* For paths that are asked in order. */
static bool seek_path(const staged_vec *list, size_t *at, const char *path)
{
    while (*at < list->count && strcmp(list->items[*at].path, path) < 0)
        ++*at;
    return *at < list->count && string_equal(list->items[*at].path, path);
}

bool staging_find_uncommitted(struct repository *repository, struct error *err)
{
    /* The user's branch turned out to be past the agent's, whose index would take it back. */
    if (repository->has_index && !string_equal(repository->pivot, choose_pivot(repository))) {
        repository->has_index = false;
        repository->staged.count = 0;
    }
    const char *head = moves_head_commit(repository, false);
    const struct move *switched = moves_get(repository, "HEAD");
    const char *branch =
        ref_target(switched ? switched->ref->value : refs_value(&repository->real, "HEAD"));
    const struct move *tip = branch ? moves_get(repository, branch) : switched;
    if (!repository->staged.count || (tip && tip->kind == MOVE_BROKEN))
        return true;
    cleanup_vec staged_vec uncommitted = {0};
    if (!list_staged(repository, (struct git_run){IN_VERIFIED}, head, &uncommitted, err))
        return false;
    size_t at = 0;
    VEC_EACH (staged, &repository->staged) {
        if (seek_path(&uncommitted, &at, staged->path))
            staged->in_head = uncommitted.items[at].committed;
    }
    return true;
}

static void add_entry(struct buffer *lines, const char *entry, const char *path)
{
    buffer_printf(lines, "%s\t%s%c", entry, path, '\0');
}

bool staging_catch_up(struct repository *repository, struct error *err)
{
    cleanup_vec staged_vec differing = {0};
    if (!list_staged(repository, (struct git_run){IN_VERIFIED}, refs_head_commit(&repository->real),
                     &differing, err))
        return false;
    cleanup_buffer struct buffer lines = {0};
    size_t at = 0;
    VEC_EACH (each, &differing) {
        if (!seek_path(&repository->staged, &at, each->path))
            add_entry(&lines, each->committed, each->path);
    }
    cleanup_inside struct inside folder =
        inside_open(repository->review, repository->inside_folder);
    return run_git(repository, ((struct git_run){IN_VERIFIED, buffer_span(&lines)}), err,
                   "update-index", "--no-split-index", "-z", "--index-info") &&
           (renameat(AT_FDCWD, scratch_path(repository, "index"), folder.upper, "index") == 0 ||
            fail_errno(err, "cannot replace the review's index"));
}

/* Keeps the user's whole staged state as a commit. */
static bool keep_staged(struct repository *repository, const staged_vec *users, struct error *err)
{
    cleanup_buffer struct buffer lines = {0};
    VEC_EACH (staged, users) {
        if (!staged->is_unmerged)
            add_entry(&lines, staged->entry, staged->path);
    }
    cleanup_buffer struct buffer tree = {0};
    cleanup_buffer struct buffer commit = {0};
    const char *index = scratch_path(repository, "users-index");
    struct git_run plain = {IN_REAL, buffer_span(&lines), .index = index};
    if (!run_git(repository, plain, err, "read-tree", tree_of(repository, repository->pivot)) ||
        !run_git(repository, plain, err, "update-index", "-z", "--index-info") ||
        !run_git(repository, ((struct git_run){IN_REAL, .index = index, .output = &tree}), err,
                 "write-tree"))
        return false;
    buffer_resize(&tree, strcspn(buffer_string(&tree), "\n"));
    if (!run_git(repository, ((struct git_run){IN_REAL, .output = &commit}), err, "-c",
                 "user.name=Weir", "-c", "user.email=weir@localhost", "commit-tree",
                 "--no-gpg-sign", "-m", "What was staged before a review was applied", tree.data,
                 repository->pivot[0] ? "-p" : NULL, repository->pivot))
        return false;
    buffer_resize(&commit, strcspn(buffer_string(&commit), "\n"));
    vec_push(&repository->notes,
             arena_printf(repository->arena,
                          "some of what you had staged was replaced. It is kept as commit %.12s",
                          commit.data));
    return update_keep_replaced(repository, commit.data, "the index", err);
}

/* What the index is to have at a path that either side has changed, or NULL to leave it. */
static const char *choose(const struct staged *agents, const struct staged *users,
                          bool agent_saw_it, bool is_committed)
{
    if (agents && agents->is_unmerged)
        return NULL;
    if (!users)
        return agents ? agents->entry : NULL;
    if (!agents)
        return agent_saw_it || (users->is_unmerged && is_committed) ? users->committed : NULL;
    if (!users->is_unmerged && string_equal(agents->entry, users->entry))
        return NULL;
    /* Under a new commit, the user's entry would be a staged revert of it. */
    return agent_saw_it || is_committed || users->is_unmerged ? agents->entry : NULL;
}

/* The user's branch can move without the agent's HEAD. An index that stayed would undo that. */
static bool stage_only_commit(struct repository *repository, const char *commit, struct error *err)
{
    struct git_run run = {IN_VERIFIED, .index = scratch_path(repository, "commits-index")};
    repository->pivot = refs_head_commit(&repository->real);
    repository->staged.count = 0;
    return string_equal(commit, repository->pivot) ||
           (run_git(repository, run, err, "read-tree", tree_of(repository, commit)) &&
            list_staged(repository, run, repository->pivot, &repository->staged, err));
}

bool staging_apply(struct repository *repository, const char *head, struct error *err)
{
    bool is_held =
        repository->index_is_held || !string_equal(head, moves_head_commit(repository, false));
    if (is_held && !stage_only_commit(repository, head, err))
        return false;
    if (is_held && !repository->staged.count)
        return true;
    cleanup_vec staged_vec users = {0};
    if (!list_staged(repository, (struct git_run){IN_REAL}, repository->pivot, &users, err))
        return false;
    bool agent_saw_it =
        !is_held && !real_has_changed(repository->review,
                                      git_join(repository->arena, repository->folder, "index"));
    bool is_committed = is_held || head_moves(repository), replaces = false;
    const staged_vec *agents = &repository->staged;
    cleanup_buffer struct buffer lines = {0};
    for (size_t a = 0, u = 0; a < agents->count || u < users.count;) {
        int order = a == agents->count ? 1
                    : u == users.count ? -1
                                       : strcmp(agents->items[a].path, users.items[u].path);
        const char *path = order <= 0 ? agents->items[a].path : users.items[u].path;
        const struct staged *agent = order <= 0 ? &agents->items[a++] : NULL;
        const struct staged *user = order >= 0 ? &users.items[u++] : NULL;
        const char *entry = choose(agent, user, agent_saw_it, is_committed);
        if (entry && agent && agent->is_withheld) {
            entry = agent->in_head;
            vec_push(&repository->notes,
                     arena_printf(repository->arena,
                                  "%s could run on the host, and was left unstaged", agent->path));
        }
        if (entry)
            add_entry(&lines, entry, path);
        replaces |= entry && user && !user->is_unmerged && user->entry[0] != '0';
    }
    return (!replaces || keep_staged(repository, &users, err)) &&
           (!lines.size || run_git(repository, ((struct git_run){IN_REAL, buffer_span(&lines)}),
                                   err, "update-index", "-z", "--index-info"));
}
