#include "broker/review/snapshots.h"

#include <stdio.h>

#include "broker/api/wire.h"
#include "broker/review/durability.h"
#include "broker/review/store.h"
#include "broker/session/registry.h"
#include "common/file.h"
#include "common/order.h"
#include "common/text/text.h"

#define UNFINISHED "unfinished" /* in the review's folder: a copy that is being made or removed */
#define FACTS "facts.json"      /* in a snapshot's */

enum {
    MOST_SNAPSHOTS = 10000,
    MOST_FACTS_BYTES = 4096,
};

typedef VEC(struct snapshot) snapshot_vec;

static int compare_numbers(const void *first, const void *second)
{
    long a = ((const struct snapshot *)first)->number,
         b = ((const struct snapshot *)second)->number;
    return ORDER(a, b);
}

static void find_all(snapshot_vec *all, const struct review *review, struct arena *arena)
{
    const char *folder = review_path(review, REVIEW_SNAPSHOTS, arena);
    cleanup_dir DIR *listing = opendir(folder);
    for (const char *name; listing && (name = next_name(listing));) {
        char *rest;
        long number = strtol(name, &rest, 10);
        if (*rest == '-')
            vec_push(all, (struct snapshot){arena_string(arena, rest + 1),
                                            arena_printf(arena, "%s/%s", folder, name), number});
    }
    if (all->count)
        qsort(all->items, all->count, sizeof *all->items, compare_numbers);
}

static const struct snapshot *labelled(const snapshot_vec *all, const char *label)
{
    VEC_EACH (snapshot, all) {
        if (string_equal(snapshot->label, label))
            return snapshot;
    }
    return NULL;
}

bool snapshot_find(struct snapshot *found, const struct review *review, const char *label,
                   struct arena *arena, struct error *err)
{
    cleanup_vec snapshot_vec all = {0};
    find_all(&all, review, arena);
    if (!all.count)
        return fail(err, "%s has no snapshot; `weir session snapshot %s` takes one", review->name,
                    review->name);
    const struct snapshot *snapshot = label ? labelled(&all, label) : &all.items[all.count - 1];
    if (!snapshot)
        return fail(err,
                    "%s has no snapshot labelled %.100s; `weir session snapshots %s` lists them",
                    review->name, label, review->name);
    *found = *snapshot;
    return true;
}

json_t *snapshot_list(const struct review *review)
{
    cleanup_arena struct arena arena = {0};
    cleanup_vec snapshot_vec all = {0};
    find_all(&all, review, &arena);
    json_t *list = json_array();
    VEC_EACH (snapshot, &all) {
        cleanup_buffer struct buffer text = {0};
        struct error ignored;
        const char *path = arena_printf(&arena, "%s/" FACTS, snapshot->folder);
        json_t *facts = file_read(AT_FDCWD, path, MOST_FACTS_BYTES, &text, &ignored)
                            ? wire_parse(buffer_span(&text), &ignored)
                            : NULL;
        json_array_append_new(
            list, facts ?: json_pack("{s:o}", "label", wire_from_text(snapshot->label)));
    }
    return list;
}

static bool copy_once(const struct review *review, struct layer_copy *copy, const char *from,
                      const char *to, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    remove_tree(to);
    if (!make_directories(to, 0700, err))
        return false;
    struct layer_copy each = {0};
    for (size_t i = 0; i < review->layers.count; i++) {
        if (copy->earlier)
            each.earlier = *copy->earlier ? arena_printf(&arena, "%s/%zu", copy->earlier, i) : "";
        if (!layer_copy(&each, arena_printf(&arena, "%s/%zu", from, i),
                        arena_printf(&arena, "%s/%zu", to, i), err)) {
            remove_tree(to);
            return false;
        }
    }
    copy->files = each.files;
    copy->bytes = each.bytes;
    return true;
}

bool snapshot_copy_layers(const struct review *review, struct layer_copy *copy, const char *from,
                          const char *to, bool *is_settled, struct error *err)
{
    enum {
        MOST_TRIES = 3
    };
    cleanup_arena struct arena arena = {0};
    const char *former = arena_printf(&arena, "%s.former", to);
    uint64_t version = review->is_running ? layer_version(from) : 0;
    bool copied = true;
    *is_settled = false;
    for (int i = 0; copied && !*is_settled && i < MOST_TRIES; i++) {
        remove_tree(former);
        if (i && copy->earlier && rename(to, former) == 0)
            copy->earlier = former;
        copied = copy_once(review, copy, from, to, err);
        uint64_t before = version;
        *is_settled = !review->is_running || (version = layer_version(from)) == before;
    }
    copy->earlier = NULL;
    remove_tree(former);
    return copied;
}

static json_t *describe(const char *label, const struct layer_copy *copy, bool is_settled)
{
    char now[32];
    struct tm parts;
    strftime(now, sizeof now, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    return json_pack("{s:s,s:s,s:I,s:I,s:b}", "label", label, "time", now, "files",
                     (json_int_t)copy->files, "bytes", (json_int_t)copy->bytes, "settled",
                     is_settled);
}

static bool choose_label(const struct review *review, const snapshot_vec *all, long number,
                         const char **label, struct arena *arena, struct error *err)
{
    if (all->count >= MOST_SNAPSHOTS)
        return fail(err, "%s has %d snapshots; drop some with `weir session discard %s LABEL`",
                    review->name, MOST_SNAPSHOTS, review->name);
    if (*label && labelled(all, *label))
        return fail(err,
                    "%s has a snapshot labelled %s already; choose another label, or drop it with "
                    "`weir session discard %s %s`",
                    review->name, *label, review->name, *label);
    if (*label)
        return registry_check_name_of("snapshot", *label, err);
    do
        *label = arena_printf(arena, "%ld", number++);
    while (labelled(all, *label));
    return true;
}

json_t *snapshot_take(const struct review *review, const char *label, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_vec snapshot_vec all = {0};
    find_all(&all, review, &arena);
    const struct snapshot *latest = all.count ? &all.items[all.count - 1] : NULL;
    long number = latest ? latest->number + 1 : 1;
    const char *unfinished = review_path(review, UNFINISHED, &arena);
    struct layer_copy copy = {latest ? latest->folder : ""};
    bool is_settled;
    if (!choose_label(review, &all, number, &label, &arena, err) ||
        !snapshot_copy_layers(review, &copy, review_path(review, REVIEW_LAYERS, &arena), unfinished,
                              &is_settled, err))
        return NULL;

    cleanup_json json_t *facts = describe(label, &copy, is_settled);
    cleanup_free char *text = json_dumps(facts, JSON_COMPACT);
    const char *folder = review_path(review, REVIEW_SNAPSHOTS, &arena);
    unlinkat(review->lock, REVIEW_BLANK, 0);
    if (file_write(review->lock, UNFINISHED "/" FACTS, O_CREAT, 0600, span_of(text), err) &&
        (review->is_running || durability_sync(unfinished, err)) &&
        make_directories(folder, 0700, err) &&
        (rename(unfinished, arena_printf(&arena, "%s/%ld-%s", folder, number, label)) == 0 ||
         fail_errno(err, "cannot keep the snapshot")))
        return take_pointer(&facts);
    remove_tree(unfinished);
    return NULL;
}

bool snapshot_remove(const struct review *review, const char *label, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct snapshot snapshot;
    const char *unfinished = review_path(review, UNFINISHED, &arena);
    if (!snapshot_find(&snapshot, review, label, &arena, err))
        return false;
    remove_tree(unfinished);
    if (rename(snapshot.folder, unfinished) < 0)
        return fail_errno(err, "cannot remove %s", snapshot.folder);
    remove_tree(unfinished);
    unlinkat(review->lock, REVIEW_SNAPSHOTS, AT_REMOVEDIR);
    return true;
}

/* The tree is renewed first, so that an interruption can only close a gate. */
bool snapshot_restore(const struct review *review, const struct snapshot *snapshot,
                      struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *unfinished = review_path(review, UNFINISHED, &arena);
    bool restored =
        copy_once(review, &(struct layer_copy){0}, snapshot->folder, unfinished, err) &&
        durability_sync(unfinished, err) && review_renew_tree(review, NULL, err) &&
        (renameat2(review->lock, UNFINISHED, review->lock, REVIEW_LAYERS, RENAME_EXCHANGE) == 0 ||
         fail_errno(err, "cannot put the snapshot in place"));
    if (restored)
        unlinkat(review->lock, REVIEW_RESTORING, 0);
    remove_tree(unfinished);
    return restored;
}

bool snapshot_finish_restoring(const struct review *review, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer label = {0};
    struct snapshot snapshot;
    if (!file_read(review->lock, REVIEW_RESTORING, MOST_FACTS_BYTES, &label, err))
        return err->code == ENOENT;
    return (snapshot_find(&snapshot, review, buffer_string(&label), &arena, err) &&
            snapshot_restore(review, &snapshot, err)) ||
           fail_within(err, "cannot finish an interrupted restore");
}

json_t *snapshot_describe_restore(const struct review *review, const struct snapshot *snapshot,
                                  const struct workspace *surroundings)
{
    cleanup_arena struct arena arena = {0};
    struct workspace real = *surroundings;
    workspace_move_to(&real, review->layers.items[0].real, &arena);
    const char *mark = workspace_renewal_mark(&real, &arena);
    cleanup_buffer struct buffer tree = {0};
    struct error ignored;
    bool is_known = file_read(review->lock, REVIEW_TREE, REVIEW_TREE_DIGITS, &tree, &ignored);
    return json_pack("{s:o,s:s?}", "label", wire_from_text(snapshot->label), "tree",
                     is_known ? workspace_tree(buffer_string(&tree), mark, &arena) : NULL);
}
