#include <search.h>

#include "broker/review/git/run.h"

static int compare_commits(const void *a, const void *b)
{
    return strcmp(((const struct commit *)a)->id, ((const struct commit *)b)->id);
}

static uint64_t hazards_of(void *const *index, const char *id)
{
    struct commit *const *found = tfind(&(struct commit){id}, index, compare_commits);
    return found ? (*found)->hazards : 0;
}

static uint64_t hazard_bit(struct repository *repository, const struct hazards *hazards,
                           const char *name)
{
    cleanup_arena struct arena arena = {0};
    const char *path = arena_printf(&arena, "%s%s", repository->prefix, name);
    if (!hazards)
        return 0;
    size_t at = 0;
    while (at < repository->hazards.count && !string_equal(repository->hazards.items[at], path))
        at++;
    if (at == repository->hazards.count && at < MAX_HAZARDS)
        vec_push(&repository->hazards, arena_string(repository->arena, path));
    return (uint64_t)1 << at;
}

/* "ID PARENT...", a newline and the subject. Its parents have come already. */
static struct commit *add_commit(struct repository *repository, void **index, struct span header)
{
    struct arena *arena = repository->arena;
    struct span ids, id;
    span_cut(&header, '\n', &ids);
    span_cut(&ids, ' ', &id);
    struct commit *commit = arena_new(arena, struct commit, 1);
    *commit = (struct commit){arena_span(arena, id), arena_span(arena, header)};
    while (ids.size) {
        span_cut(&ids, ' ', &id);
        commit->hazards |= hazards_of(index, arena_span(arena, id));
    }
    if (!tsearch(commit, index, compare_commits))
        abort();
    vec_push(&repository->commits, commit);
    return commit;
}

static void keep(void *unused)
{
    (void)unused;
}

/* A tag has the hazards of the commit that it leads to. */
static bool mark_moves(struct repository *repository, void *const *index, struct error *err)
{
    cleanup_buffer struct buffer questions = {0};
    cleanup_buffer struct buffer answers = {0};
    VEC_EACH (move, &repository->moves)
        buffer_printf(&questions, "%s^{commit}\n",
                      move_brings_objects(move) ? move->ref->value : "-");
    struct git_run run = {IN_VERIFIED, buffer_span(&questions), .output = &answers};
    if (!run_git(repository, run, err, "cat-file", "--batch-check=%(objectname)"))
        return false;
    struct span rest = buffer_span(&answers), line;
    VEC_EACH (move, &repository->moves) {
        span_cut(&rest, '\n', &line);
        move->hazards = hazards_of(index, arena_span(repository->arena, line));
    }
    return true;
}

bool log_read(struct repository *repository, const struct hazards *hazards, struct error *err)
{
    if (!repository->moves.count)
        return true;
    cleanup_buffer struct buffer range = {0};
    cleanup_buffer struct buffer text = {0};
    objects_add_range(repository, &range);
    if (!range.size || range.data[0] == '^')
        return true;
    /* No path starts with a slash, so that marks a commit. */
    if (!run_git(repository, ((struct git_run){IN_VERIFIED, buffer_span(&range), .output = &text}),
                 err, "log", "--reverse", "--topo-order", "-z", "--format=/%H %P%n%s", "--root",
                 "-c", "--name-only", "--no-renames", "--ignore-missing", "--stdin"))
        return false;
    void *index = NULL;
    struct commit *commit = NULL;
    bool follows_header = false;
    for (struct span rest = buffer_span(&text), item; span_cut(&rest, '\0', &item);) {
        if (follows_header)
            span_skip(&item, "\n");
        follows_header = span_skip(&item, "/");
        if (follows_header)
            commit = add_commit(repository, &index, item);
        else if (commit && item.size)
            commit->hazards |= hazard_bit(repository, hazards, item.data);
    }
    bool is_marked = !repository->hazards.count || mark_moves(repository, &index, err);
    tdestroy(index, keep);
    return is_marked;
}
