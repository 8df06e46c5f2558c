#include "broker/git/config.h"
#include "broker/git/layout.h"
#include "broker/review/git/repository.h"

enum {
    MAX_REPOSITORIES = 1000,
    MAX_DEPTH = 100,
};

struct search {
    const struct review *review;
    struct arena *arena;
    const char *root;
    repository_vec *found;
};

bool repository_locate(struct repository *repository)
{
    struct arena *arena = repository->arena;
    const char *resolved = git_resolve(arena, "/", repository->tree);
    const char *folder = resolved && string_equal(resolved, repository->tree)
                             ? git_folder_of(arena, repository->tree)
                             : NULL;
    const char *common = folder ? git_common_of(arena, folder) : NULL;
    if (!common || !git_is_folder(arena, folder))
        return false;
    repository->folder = folder;
    repository->common = common;
    return true;
}

bool repository_read_real(struct repository *repository, struct error *err)
{
    cleanup_inside struct inside folder = {-1, -1};
    cleanup_inside struct inside common = {-1, -1};
    if (!repository->is_new) {
        folder = inside_open_real(repository->folder);
        common = inside_open_real(repository->common);
    }
    return refs_read(&repository->real, &folder, &common, repository->arena, err);
}

/* Where the file `name` in the folder `base` points, or NULL. */
static const char *follow(const struct search *search, const char *base, const char *name,
                          const char *prefix)
{
    cleanup_inside struct inside folder = inside_open(search->review, base);
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    if (!inside_read(&folder, name, PATH_MAX, &text, &ignored) ||
        !starts_with(buffer_string(&text), prefix) || !text.size)
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return path_absolute(search->arena, base, text.data + strlen(prefix));
}

static bool is_touched(const struct review *review, const char *path)
{
    cleanup_inside struct inside folder = inside_open(review, path);
    return folder.upper >= 0;
}

/* Whether a repository found earlier, or the workspace's own, has these refs. */
static bool shares_refs(const struct search *search, const struct repository *repository)
{
    VEC_EACH (other, search->found) {
        if (string_equal(other->inside_common, repository->inside_common))
            return true;
    }
    return repository->prefix[0] &&
           !string_equal(repository->inside_folder, repository->inside_common);
}

static void consider(struct search *search, const char *tree)
{
    VEC_EACH (known, search->found) {
        if (string_equal(known->tree, tree))
            return;
    }
    struct arena *arena = search->arena;
    const char *below = path_below(tree, search->root);
    if (!below || search->found->count > MAX_REPOSITORIES)
        return;
    struct repository repository = {search->review, arena, tree,
                                    below[0] ? arena_printf(arena, "%s/", below) : ""};
    const char *entry = git_join(arena, tree, ".git");
    repository.is_new = !repository_locate(&repository);
    if (repository.is_new)
        repository.folder = repository.common = entry;

    cleanup_inside struct inside top = inside_open(search->review, tree);
    const char *folder = S_ISDIR(inside_type(&top, ".git")) ? entry
                         : inside_has_changed(&top, ".git")
                             ? follow(search, tree, ".git", "gitdir: ")
                         : inside_type(&top, ".git") ? repository.folder
                                                     : NULL;
    if (!folder)
        return;
    repository.inside_folder = folder;
    repository.inside_common = follow(search, folder, "commondir", "") ?: folder;
    repository.owns_refs = !shares_refs(search, &repository);
    cleanup_inside struct inside inside = inside_open(search->review, folder);
    if (inside_type(&inside, "HEAD") && is_touched(search->review, repository.inside_common))
        vec_push(search->found, repository);
}

/* A commit in a submodule or worktree need not touch its tree, so git's folders are searched too.
 * The real ones say where their trees are. */
static void consider_changed(struct search *search, const struct inside *folder, const char *path,
                             bool in_git_folder, int depth)
{
    const char *tree = in_git_folder ? git_tree_of(search->arena, path) : path;
    if (tree && (in_git_folder || inside_type(folder, ".git")))
        consider(search, tree);

    cleanup_arena struct arena arena = {0};
    struct string_list names = inside_list(&(struct inside){folder->upper, -1}, &arena);
    bool is_git_folder = in_git_folder && inside_type(folder, "HEAD");
    VEC_EACH (name, &names) {
        if (depth == MAX_DEPTH || !S_ISDIR(inside_type(folder, *name)) ||
            (is_git_folder && !string_equal(*name, "modules") && !string_equal(*name, "worktrees")))
            continue;
        cleanup_inside struct inside child = inside_enter(folder, *name);
        consider_changed(search, &child, git_join(search->arena, path, *name),
                         in_git_folder || string_equal(*name, ".git"), depth + 1);
    }
}

static int compare_trees(const void *a, const void *b)
{
    return strcmp(((const struct repository *)a)->tree, ((const struct repository *)b)->tree);
}

bool repositories_find(repository_vec *found, const struct review *review, struct arena *arena,
                       struct error *err)
{
    struct search search = {review, arena, review->layers.items[0].real, found};
    VEC_EACH (layer, &review->layers) {
        cleanup_inside struct inside top = inside_open(review, layer->real);
        consider_changed(&search, &top, layer->real, layer != review->layers.items, 0);
    }
    if (found->count)
        qsort(found->items, found->count, sizeof *found->items, compare_trees);
    return found->count <= MAX_REPOSITORIES ||
           fail(err, "the review has changed over %d repositories. Apply its files by path",
                MAX_REPOSITORIES);
}

void repositories_free(repository_vec *found)
{
    VEC_EACH (repository, found) {
        free(repository->moves.items);
        free(repository->staged.items);
        free(repository->commits.items);
        free(repository->hazards.items);
        free(repository->settings.items);
        free(repository->notes.items);
    }
    free(found->items);
}
