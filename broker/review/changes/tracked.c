#include "broker/review/changes/tracked.h"

#include "broker/git/index.h"
#include "broker/git/layout.h"

struct search {
    const change_vec *candidates;
    void (*visit)(struct change *tracked);
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp((*(struct change *const *)a)->path, (*(struct change *const *)b)->path);
}

static void on_entry(const char *path, void *context)
{
    const struct search *search = context;
    const struct change *key = &(struct change){path};
    struct change **found = bsearch(&key, search->candidates->items, search->candidates->count,
                                    sizeof(struct change *), compare_paths);
    if (found)
        search->visit(*found);
}

void tracked_scan(const struct changes *changes, void (*visit)(const char *path, void *context),
                  void *context)
{
    const char *folder = git_folder_of(changes->arena, changes->review->layers.items[0].real);
    if (!folder)
        return;
    cleanup_fd int index = open(git_join(changes->arena, folder, "index"),
                                O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct error ignored;
    if (index >= 0)
        (void)!git_index_scan(&(struct git_index_scan){visit, context, true}, index, &ignored);
}

void tracked_visit(const struct changes *changes, change_vec *candidates,
                   void (*visit)(struct change *tracked))
{
    if (!candidates->count)
        return;
    qsort(candidates->items, candidates->count, sizeof(struct change *), compare_paths);
    tracked_scan(changes, on_entry, &(struct search){candidates, visit});
}
