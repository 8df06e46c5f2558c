/* Finds the repositories that a review has touched. */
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
    const char *own_folder;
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
static const char *follow(const struct repository *repository, const char *base, const char *name,
                          const char *prefix)
{
    cleanup_inside struct inside folder = inside_open(repository->review, base);
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    if (!inside_read(&folder, name, PATH_MAX, &text, &ignored) ||
        !starts_with(buffer_string(&text), prefix) || !text.size)
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return path_absolute(repository->arena, base, text.data + strlen(prefix));
}

/* Sets its folders, and says whether the review has a repository there that it has touched. */
static bool locate_inside(struct repository *repository)
{
    const char *tree = repository->tree, *entry = git_join(repository->arena, tree, ".git");
    repository->is_new = !repository_locate(repository);
    if (repository->is_new)
        repository->folder = repository->common = entry;

    cleanup_inside struct inside top = inside_open(repository->review, tree);
    mode_t type = inside_type(&top, ".git");
    const char *folder = entry;
    if (!S_ISDIR(type))
        folder = type && !inside_has_changed(&top, ".git")
                     ? repository->folder
                     : follow(repository, tree, ".git", "gitdir: ");
    if (!folder)
        return false;
    repository->inside_folder = folder;
    repository->inside_common = follow(repository, folder, "commondir", "") ?: folder;
    cleanup_inside struct inside own = inside_open(repository->review, folder);
    cleanup_inside struct inside common =
        inside_open(repository->review, repository->inside_common);
    return inside_type(&own, "HEAD") && common.upper >= 0;
}

bool commits_has_repository(const struct review *review, const char *path)
{
    int depth = 1;
    for (const char *c = path; *c; c++)
        depth += *c == '/';
    cleanup_arena struct arena arena = {0};
    const char *tree = git_join(&arena, review->layers.items[0].real, path);
    return depth <= MAX_DEPTH && !strstr(arena_printf(&arena, "/%s/", path), "/.git/") &&
           locate_inside(&(struct repository){review, &arena, tree});
}

const char *commits_own_folder(const struct review *review, struct arena *arena)
{
    struct repository own = {review, arena, review->layers.items[0].real};
    return repository_locate(&own) ? path_below(own.common, own.tree) : NULL;
}

static void consider(struct search *search, const char *tree)
{
    const char *below = path_below(tree, search->root);
    if (!below || search->found->count > MAX_REPOSITORIES)
        return;
    struct repository repository = {search->review, search->arena, tree,
                                    below[0] ? arena_printf(search->arena, "%s/", below) : ""};
    if (!locate_inside(&repository))
        return;
    repository.owns_refs =
        !below[0] || string_equal(repository.inside_folder, repository.inside_common);
    VEC_EACH (known, search->found) {
        if (string_equal(known->tree, tree))
            return;
    }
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
        const char *inner = git_join(search->arena, path, *name);
        bool is_gits = string_equal(*name, ".git") || string_equal(inner, search->own_folder);
        consider_changed(search, &child, inner, in_git_folder || is_gits, depth + 1);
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
    search.own_folder = git_join(arena, search.root, commits_own_folder(review, arena) ?: ".git");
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
