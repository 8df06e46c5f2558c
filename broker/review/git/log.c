/* Lists the new commits, and which of them carry files that would run on the host. */
#include <search.h>

#include "broker/review/changes/hazards.h"
#include "broker/review/git/run.h"
#include "common/fault.h"
#include "common/order.h"

static int compare_commits(const void *a, const void *b)
{
    return strcmp(((const struct commit *)a)->id, ((const struct commit *)b)->id);
}

static uint64_t hazards_of(void *const *index, const char *id)
{
    struct commit *const *found = tfind(&(struct commit){id}, index, compare_commits);
    return found ? (*found)->hazards : 0;
}

static uint64_t hazard_bit(struct repository *repository, const struct change *change)
{
    size_t at = 0;
    while (at < repository->hazards.count &&
           !string_equal(repository->hazards.items[at], change->path))
        at++;
    if (at == repository->hazards.count && at < MAX_HAZARDS) {
        vec_push(&repository->hazards, change->path);
        repository->hazard_from[at] = change->hazard_from;
    }
    return (uint64_t)1 << at;
}

/* Git's output has a header for each commit, and then its paths. */
struct log_reader {
    struct span rest;
    bool is_header;
    struct span item; /* a NUL follows it */
};

static bool next_item(struct log_reader *reader)
{
    do {
        if (!span_cut(&reader->rest, '\0', &reader->item))
            return false;
        if (reader->is_header)
            span_skip(&reader->item, "\n");
        reader->is_header = span_skip(&reader->item, "/"); /* no path starts so */
    } while (!reader->item.size);
    return true;
}

static int compare_changes(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

/* Has each path judged once, as a file that the review had added. They end up sorted. */
static void judge_paths(const struct repository *repository, const struct workspace *surroundings,
                        struct span log, struct changes *changes)
{
    void *seen = NULL;
    for (struct log_reader reader = {log}; next_item(&reader);) {
        if (reader.is_header || tfind(reader.item.data, &seen, order_strings))
            continue;
        if (!tsearch(reader.item.data, &seen, order_strings))
            exit_out_of_memory();
        const char *path =
            arena_printf(changes->arena, "%s%s", repository->prefix, reader.item.data);
        vec_push(&changes->list, (struct change){path, .after = {ENTRY_FILE}, .parent = -1});
    }
    tree_forget(seen);
    if (changes->list.count)
        qsort(changes->list.items, changes->list.count, sizeof(struct change), compare_changes);
    hazards_find(changes, surroundings);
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
        exit_out_of_memory();
    vec_push(&repository->commits, commit);
    return commit;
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

static const struct change *judgement_of(const struct repository *repository,
                                         const struct changes *changes, const char *name)
{
    cleanup_buffer struct buffer path = {0};
    buffer_printf(&path, "%s%s", repository->prefix, name);
    if (!changes->list.count)
        return NULL;
    const struct change *change = bsearch(&(struct change){path.data}, changes->list.items,
                                          changes->list.count, sizeof *change, compare_changes);
    return change && change->hazard ? change : NULL;
}

/* The staged paths come first, under no commit. */
static bool list_paths(const struct repository *repository, struct buffer *text, struct error *err)
{
    VEC_EACH (staged, &repository->staged) {
        if (staged->in_head)
            buffer_add(text, staged->path, strlen(staged->path) + 1);
    }
    cleanup_buffer struct buffer range = {0};
    objects_add_range(repository, &range);
    return !range.size || range.data[0] == '^' ||
           run_git(repository, ((struct git_run){IN_VERIFIED, buffer_span(&range), .output = text}),
                   err, "log", "--reverse", "--topo-order", "-z", "--format=/%H %P%n%s", "--root",
                   "-c", "--name-only", "--no-renames", "--ignore-missing", "--stdin");
}

bool log_read(struct repository *repository, const struct workspace *surroundings,
              struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    if (!list_paths(repository, &text, err))
        return false;
    const struct review *review = repository->review;
    cleanup_inside struct inside top = inside_open(review, review->layers.items[0].real);
    struct changes changes = {review, repository->arena, top.lower, top.upper};
    judge_paths(repository, surroundings, buffer_span(&text), &changes);

    const struct change *change;
    VEC_EACH (staged, &repository->staged) {
        if (staged->in_head && (change = judgement_of(repository, &changes, staged->path)))
            staged->hazard_from = change->hazard_from;
    }
    void *index = NULL;
    struct commit *commit = NULL;
    for (struct log_reader reader = {buffer_span(&text)}; next_item(&reader);) {
        if (reader.is_header)
            commit = add_commit(repository, &index, reader.item);
        else if (commit && (change = judgement_of(repository, &changes, reader.item.data)))
            commit->hazards |= hazard_bit(repository, change);
    }
    free(changes.list.items);
    bool is_marked = !repository->hazards.count || mark_moves(repository, &index, err);
    tree_forget(index);
    return is_marked;
}
