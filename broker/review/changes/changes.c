#include "broker/review/changes/changes.h"

#include "broker/review/changes/conflicts.h"
#include "broker/review/git/commits.h"
#include "broker/review/layer.h"
#include "common/file.h"
#include "common/order.h"
#include "common/path.h"

enum {
    MOST_PATH_BYTES = PATH_MAX - 8,
    DIGEST_DIGITS = 32,
};

/* A name in a folder that is being compared. */
struct item {
    const char *name;
    struct tree_entry before;
    struct tree_entry after;
    bool is_mount;
};

struct listing {
    VEC(struct item) items;
    struct arena arena;
};

/* A folder that is being compared. */
struct place {
    const char *path;
    bool in_real;
    bool in_upper;
    struct change heritage; /* what each change in it starts as */
};

static void listing_free(struct listing *listing)
{
    free(listing->items.items);
    arena_free(&listing->arena);
}

static bool look_in_upper(struct changes *changes, int folder, struct item *item)
{
    struct stat status;
    if (fstatat(folder, item->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    if (!layer_is_whiteout(&status)) {
        item->after = entry_from(&status);
        return true;
    }
    /* A whiteout. Those that deletions leave are all links to one inode. */
    item->after.ctime = nanoseconds_of(status.st_ctim);
    if (status.st_nlink == 1)
        vec_push(&changes->renames, item->after.ctime);
    return true;
}

static bool look_in_real(int folder, struct item *item)
{
    struct statx status;
    if (!entry_look(folder, item->name, &item->before))
        return false;
    item->is_mount = item->before.kind != ENTRY_NONE &&
                     statx(folder, item->name, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
                     status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    return true;
}

/* For a name that the upper folder lacks. Once no session has that, it gets its whiteout. */
static bool was_deleted_unmarked(const struct changes *changes, const struct place *place,
                                 int upper, const char *name)
{
    cleanup_buffer struct buffer path = {0};
    buffer_printf(&path, "%s/%s", place->path, name);
    if (!baseline_is_live(&changes->baseline, path.data))
        return false;
    if (!changes->review->is_running)
        mknodat(upper, name, S_IFCHR, 0);
    return true;
}

/* It keeps no descriptor, so that depth costs none. */
static bool list_place(struct changes *changes, struct place *place, struct listing *listing,
                       struct error *err)
{
    cleanup_fd int upper = -1, real = -1;
    if (place->in_upper && (upper = entry_open_folder(changes->upper, span_of(place->path))) < 0)
        return layer_has_vanished(errno) || fail_errno(err, "cannot read ./%s", place->path);
    if (place->in_real && (real = entry_open_folder(changes->real, span_of(place->path))) < 0)
        return fail_errno(err, "cannot read the real ./%s", place->path);

    place->heritage.is_under_cover |= upper < 0 || (*place->path && layer_is_opaque(upper));
    bool needs_real_names =
        place->heritage.is_under_cover || baseline_is_live(&changes->baseline, place->path);
    cleanup_vec string_vec names = {0};
    if (!layer_add_names(upper, &names, &listing->arena) ||
        (needs_real_names && !layer_add_names(real, &names, &listing->arena)))
        return fail_errno(err, "cannot list ./%s", place->path);
    layer_sort_names(&names);
    VEC_EACH (name, &names)
        vec_push(&listing->items, (struct item){*name});
    VEC_EACH (item, &listing->items) {
        if ((upper >= 0 && !look_in_upper(changes, upper, item)) ||
            (real >= 0 && !look_in_real(real, item)))
            return fail_errno(err, "cannot look at %s in ./%s", item->name, place->path);
        if (!item->after.ctime && !place->heritage.is_under_cover &&
            !was_deleted_unmarked(changes, place, upper, item->name))
            item->before.kind = ENTRY_NONE;
    }
    return true;
}

static bool is_same(const struct changes *changes, const struct change *change)
{
    const struct tree_entry *before = &change->before, *after = &change->after;
    if (before->kind != after->kind)
        return false;
    return !entry_has_contents(after) ||
           (before->size == after->size &&
            entry_is_executable(before) == entry_is_executable(after) &&
            entry_same_contents(changes->real, changes->upper, change->path, after->kind));
}

static void omit(struct changes *changes, const char *path, const char *reason)
{
    vec_push(&changes->omissions, (struct omission){path, reason});
}

/* Of a real folder. A rename stamps it, and its new parent, but none of what it holds. A later
 * change in it looks the same with or without one, which is too unsure to delete by. */
static void note_folder(const struct changes *changes, const struct tree_entry *folder,
                        bool goes_with_parent, struct change *heritage)
{
    bool changed = conflicts_is_recent(changes, folder);
    heritage->folder_moved |=
        heritage->folder_changed && changed && (goes_with_parent || folder->ctime != folder->mtime);
    heritage->folder_changed = changed || heritage->folder_moved;
}

static bool compare_place(struct changes *changes, struct place place, struct error *err);

static bool compare_item(struct changes *changes, const struct place *place,
                         const struct item *item, struct error *err)
{
    struct change change = place->heritage;
    change.path =
        arena_printf(changes->arena, "%s%s%s", place->path, *place->path ? "/" : "", item->name);
    if (changes->git_folder && string_equal(change.path, changes->git_folder))
        return true;
    change.before = item->before;
    change.after = item->after;
    if (strlen(change.path) > MOST_PATH_BYTES || item->is_mount) {
        omit(changes, change.path,
             item->is_mount ? "is a mount point on the host" : "has too long a path");
        return true;
    }
    if (string_equal(item->name, STAGED_NAME)) {
        if (change.after.kind != ENTRY_NONE)
            omit(changes, change.path, "has the name of an apply's temporary file");
        return true;
    }
    if (change.after.kind == ENTRY_SPECIAL) {
        omit(changes, change.path, "is a pipe, a socket or a device");
        if (change.before.kind == ENTRY_SPECIAL)
            return true;
        change.after.kind = ENTRY_NONE;
    }

    struct place inner = {change.path, change.before.kind == ENTRY_FOLDER,
                          change.after.kind == ENTRY_FOLDER, place->heritage};
    inner.heritage.parent = -1;
    if (is_same(changes, &change)) {
        conflicts_note_agreement(changes, &change);
    } else {
        if (change.parent >= 0)
            changes->list.items[change.parent].has_children = true;
        inner.heritage.parent = (long)changes->list.count;
        vec_push(&changes->list, change);
    }
    inner.heritage.is_past_link |= change.before.kind == ENTRY_LINK;
    if (inner.in_real)
        note_folder(changes, &change.before, !place->in_upper, &inner.heritage);
    return !(inner.in_real || inner.in_upper) || compare_place(changes, inner, err);
}

static bool compare_place(struct changes *changes, struct place place, struct error *err)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!list_place(changes, &place, &listing, err))
        return false;
    VEC_EACH (item, &listing.items) {
        bool is_gits = string_equal(item->name, ".git") &&
                       (!*place.path || commits_has_repository(changes->review, place.path));
        if (is_gits && *place.path && !place.heritage.is_past_link)
            vec_push(&changes->repositories, place.path);
        if (!is_gits && !compare_item(changes, &place, item, err))
            return false;
    }
    return true;
}

bool changes_find(struct changes *changes, const struct review *review, struct arena *arena,
                  struct error *err)
{
    const struct review_layer *layer = review->layers.items;
    *changes = (struct changes){review, arena, -1, -1};
    baseline_load(&changes->baseline, review->folder, arena);
    struct tree_entry root;
    changes->real = open(layer->real, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (changes->real < 0 || !entry_look(changes->real, "", &root))
        return fail_errno(err, "cannot open the workspace %s", layer->real);
    if ((changes->upper = open(layer->upper, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(err, "cannot open %s", layer->upper);

    changes->git_folder = commits_own_folder(review, arena);
    struct place top = {"", true, true, {.parent = -1}};
    note_folder(changes, &root, false, &top.heritage);
    if (!compare_place(changes, top, err))
        return fail_within(err, "the review %s", review->name);
    conflicts_find(changes);
    if (!review->is_running)
        baseline_forget_live(&changes->baseline);
    struct error ignored; /* a full disk must not keep anyone from looking */
    (void)!baseline_save(&changes->baseline, &ignored);
    return true;
}

void changes_free(struct changes *changes)
{
    close_fd(&changes->real);
    close_fd(&changes->upper);
    free(changes->list.items);
    free(changes->omissions.items);
    free(changes->renames.items);
    free(changes->repositories.items);
    baseline_free(&changes->baseline);
}

/* One that an earlier apply has dealt with is no mistake. */
static bool is_known_path(const struct changes *changes, const char *path)
{
    struct tree_entry entry;
    cleanup_fd int real = entry_open_folder(changes->real, path_folder(path));
    cleanup_fd int upper = entry_open_folder(changes->upper, path_folder(path));
    return baseline_find(&changes->baseline, path) ||
           (entry_look(real, path_name(path), &entry) && entry.kind != ENTRY_NONE) ||
           (entry_look(upper, path_name(path), &entry) && entry.kind != ENTRY_NONE);
}

bool changes_select(struct changes *changes, struct string_list paths, struct error *err)
{
    bool *is_used = arena_new(changes->arena, bool, paths.count);
    bool *is_wanted = arena_new(changes->arena, bool, changes->list.count);
    for (size_t i = changes->list.count; paths.count && i-- > 0;) {
        struct change *change = &changes->list.items[i];
        for (size_t p = 0; p < paths.count; p++) {
            if (path_is_within(change->path, paths.items[p]))
                is_wanted[i] = is_used[p] = true;
        }
        change->is_left |= !is_wanted[i];
        if (!change->is_left && change->parent >= 0 && change->after.kind != ENTRY_NONE)
            is_wanted[change->parent] = true;
    }
    for (size_t p = 0; p < paths.count; p++) {
        if (!is_used[p] && !is_known_path(changes, paths.items[p]))
            return fail(err,
                        "%s is in neither the review nor the workspace; `weir session diff %s "
                        "--stat` lists what has changed",
                        paths.items[p], changes->review->name);
    }
    return true;
}

void changes_leave_dependents(struct changes *changes)
{
    struct change *list = changes->list.items;
    for (size_t i = changes->list.count; i-- > 0;) {
        if (list[i].is_left && list[i].parent >= 0 &&
            list[list[i].parent].before.kind == ENTRY_FOLDER)
            list[list[i].parent].is_left = true;
    }
    bool *is_needed = arena_new(changes->arena, bool, changes->list.count);
    for (size_t i = changes->list.count; i-- > 0;) {
        if (list[i].before.kind == ENTRY_NONE && list[i].has_children && !is_needed[i])
            list[i].is_left = true;
        if (!list[i].is_left && list[i].parent >= 0)
            is_needed[list[i].parent] = true;
    }
    VEC_EACH (change, &changes->list) {
        if (change->parent >= 0 && list[change->parent].after.kind == ENTRY_FOLDER)
            change->is_left |= list[change->parent].is_left;
    }
}

bool change_pin(const struct changes *changes, struct change *change, struct error *err)
{
    return change->print.is_known || !entry_has_contents(&change->after) ||
           entry_fingerprint(changes->upper, change->path, &change->after, &change->print, err);
}

const char *changes_digest(struct changes *changes, struct span git, struct error *err)
{
    cleanup_buffer struct buffer facts = {0};
    buffer_put_bytes(&facts, git);
    CHANGES_EACH (change, changes) {
        if (!change_pin(changes, change, err)) {
            if (!layer_has_vanished(err->code))
                return NULL;
            change->is_left = true;
            continue;
        }
        buffer_put_string(&facts, change->path);
        buffer_put_int(&facts, change->before.kind);
        buffer_put_int(&facts, change->conflict ? change->before.ctime : 0);
        buffer_put_int(&facts, change->after.kind);
        buffer_put_int(&facts, entry_is_executable(&change->after));
        buffer_add(&facts, change->print.bytes, DIGEST_BYTES);
    }
    return digest_hex(changes->arena, buffer_span(&facts), DIGEST_DIGITS);
}
