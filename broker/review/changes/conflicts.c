#include "broker/review/changes/conflicts.h"

#include <sys/param.h>
#include <sys/xattr.h>

#include "broker/review/changes/tracked.h"
#include "broker/review/store.h"
#include "common/path.h"

#define CHANGED "was changed on the host"
#define CREATED "was changed or created on the host"
#define DELETED "was deleted on the host"

enum {
    MOST_NOTED_BYTES = 16 << 20, /* hashing more would hold up the end of a session */
    TICK_NANOSECONDS = 10000000, /* the most that two stamps of one call differ by */
    NANOSECONDS_PER_SECOND = 1000000000,
};

bool conflicts_is_recent(const struct changes *changes, const struct tree_entry *real)
{
    int64_t since = MAX(nanoseconds_of(changes->review->began), changes->baseline.since);
    /* Some file systems keep only whole seconds. */
    if (real->ctime % NANOSECONDS_PER_SECOND == 0)
        return real->ctime + NANOSECONDS_PER_SECOND > since;
    /* One with that very stamp was written before the sandbox was up. */
    return real->ctime > since;
}

static void note_base(struct changes *changes, const struct change *change)
{
    struct base base = {change->path, change->before,
                        .is_live = baseline_is_live(&changes->baseline, change->path)};
    struct error ignored;
    struct tree_entry now;
    cleanup_fd int folder = entry_open_folder(changes->real, path_folder(change->path));
    if (base.entry.size <= MOST_NOTED_BYTES &&
        !entry_fingerprint(changes->real, base.path, &base.entry, &base.print, &ignored))
        return;
    if (entry_look(folder, path_name(base.path), &now) && entry_same_version(&now, &base.entry))
        baseline_set(&changes->baseline, base);
}

void conflicts_note_agreement(struct changes *changes, const struct change *same)
{
    if (!entry_has_contents(&same->before))
        return;
    const struct base *base = baseline_find(&changes->baseline, same->path);
    if (!base || !entry_same_version(&base->entry, &same->before))
        note_base(changes, same);
}

static bool holds_base(int root, const struct tree_entry *entry, const struct base *base)
{
    if (entry->kind != base->entry.kind || entry->kind == ENTRY_NONE)
        return entry->kind == base->entry.kind;
    struct fingerprint print;
    struct error ignored;
    return entry->size == base->entry.size && base->print.is_known &&
           entry_is_executable(entry) == entry_is_executable(&base->entry) &&
           entry_fingerprint(root, base->path, entry, &print, &ignored) &&
           fingerprint_equal(&print, &base->print);
}

static void judge_by_base(struct changes *changes, struct change *change, const struct base *base)
{
    const struct tree_entry *before = &change->before;
    /* An apply may have been stopped between removing a file and making a folder there. */
    bool is_half_done = before->kind == ENTRY_NONE && change->after.kind == ENTRY_FOLDER;
    if (is_half_done || entry_same_version(before, &base->entry) ||
        holds_base(changes->real, before, base))
        return;
    bool host_was_last = before->kind == ENTRY_NONE || before->ctime >= change->after.ctime;
    bool goes_with_folder = change->parent >= 0 && change->after.kind == ENTRY_NONE;
    if (host_was_last && !goes_with_folder && holds_base(changes->upper, &change->after, base))
        change->is_left = true;
    else
        change->conflict = before->kind == ENTRY_NONE       ? DELETED
                           : base->entry.kind == ENTRY_NONE ? CREATED
                                                            : CHANGED;
}

static void blame_host(struct change *tracked)
{
    tracked->conflict = DELETED;
}

/* Whether overlayfs made it from a real file, under this name or another, and when. */
static bool was_copied_up(const struct changes *changes, const struct change *change, int64_t *born)
{
    struct tree_entry now;
    struct statx status = {0};
    cleanup_fd int fd =
        change->after.kind == ENTRY_FILE ? entry_open_file(changes->upper, change->path, &now) : -1;
    if (fd < 0 || fgetxattr(fd, "user.overlay.origin", NULL, 0) < 0)
        return false;
    statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status);
    *born = nanoseconds_of((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
    return true;
}

/* A rename or a link copies a file up too. Either keeps its time of modification. */
static bool may_come_from_elsewhere(const struct changes *changes, const struct change *copy,
                                    int64_t born)
{
    VEC_EACH (time, &changes->renames) {
        if (*time >= born - TICK_NANOSECONDS && *time <= copy->after.ctime + TICK_NANOSECONDS)
            return true;
    }
    VEC_EACH (other, &changes->list) {
        if (other->before.kind == ENTRY_FILE && other->before.mtime == copy->after.mtime)
            return true;
    }
    return copy->after.links > 1;
}

/* The files look new, but the host may have deleted them, which leaves no time but the folder's.
 * What is found is noted, as the signs do not last: applying commits alone changes the index. */
static void find_deleted(struct changes *changes, const change_vec *added)
{
    cleanup_vec change_vec suspects = {0};
    VEC_EACH (each, added) {
        if ((*each)->folder_changed)
            vec_push(&suspects, *each);
    }
    tracked_visit(changes, &suspects, blame_host);
    VEC_EACH (each, added) {
        struct change *change = *each;
        int64_t born;
        if (!change->conflict && change->folder_changed && was_copied_up(changes, change, &born) &&
            !may_come_from_elsewhere(changes, change, born))
            change->conflict = DELETED;
        baseline_set(&changes->baseline,
                     (struct base){change->path, {change->conflict ? ENTRY_FILE : ENTRY_NONE}});
    }
}

void conflicts_find(struct changes *changes)
{
    cleanup_vec change_vec added = {0};
    VEC_EACH (change, &changes->list) {
        const struct base *base = baseline_find(&changes->baseline, change->path);
        const struct tree_entry *before = &change->before;
        if (before->kind == ENTRY_FOLDER) {
            /* What it holds is judged file by file. */
            if (base && entry_has_contents(&base->entry) && entry_has_contents(&change->after))
                change->conflict = CHANGED;
        } else if (base) {
            judge_by_base(changes, change, base);
        } else if (before->kind == ENTRY_NONE) {
            if (entry_has_contents(&change->after))
                vec_push(&added, change);
        } else if (conflicts_is_recent(changes, before) || change->folder_moved) {
            change->conflict = CREATED;
        } else if (entry_has_contents(before) &&
                   (entry_has_contents(&change->after) || before->links > 1)) {
            /* Applying a change to another of its names stamps this one too. */
            note_base(changes, change);
        }
    }
    find_deleted(changes, &added);
}

void conflicts_carry_over(const struct review *review)
{
    struct tree_entry stamp;
    bool is_stamped = entry_look(review->lock, "", &stamp) && futimens(review->lock, NULL) == 0 &&
                      entry_look(review->lock, "", &stamp);
    cleanup_arena struct arena arena = {0};
    CLEANUP(changes_free) struct changes changes;
    struct error ignored; /* the old baseline then stays, which errs towards conflicts */
    /* A snapshot may have changes to other files, which a restore would bring back. */
    if (!changes_find(&changes, review, &arena, &ignored) || !is_stamped ||
        review_has(review, REVIEW_SNAPSHOTS))
        return;
    CLEANUP(baseline_free)
    struct baseline fresh = {changes.baseline.file, &arena, stamp.ctime, .is_dirty = true};
    VEC_EACH (change, &changes.list) {
        const struct base *base = baseline_find(&changes.baseline, change->path);
        if (base || change->conflict)
            baseline_set(&fresh, base ? *base : (struct base){change->path});
    }
    (void)!baseline_save(&fresh, &ignored);
}
