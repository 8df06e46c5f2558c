#include "broker/review/conflicts.h"

#include "broker/review/tracked.h"
#include "common/path.h"

#define CHANGED "was changed on the host"
#define CREATED "was created on the host"
#define DELETED "was deleted on the host"

enum {
    MOST_NOTED_BYTES = 16 << 20, /* hashing more would hold up the end of a session */
    NANOSECONDS_PER_SECOND = 1000000000,
};

bool conflicts_is_recent(const struct changes *changes, const struct tree_entry *real)
{
    int64_t began = nanoseconds_of(changes->review->began);
    /* Some file systems keep only whole seconds. */
    if (real->ctime % NANOSECONDS_PER_SECOND == 0)
        began -= began % NANOSECONDS_PER_SECOND;
    return real->ctime >= began;
}

static void note_base(struct changes *changes, const struct change *change)
{
    struct base base = {change->path, change->before};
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

/* A rename or a link copies a file up too. Either keeps its time of modification. */
static bool may_come_from_elsewhere(const struct changes *changes, const struct change *copy)
{
    if (changes->saw_rename || copy->after.links > 1)
        return true;
    VEC_EACH (other, &changes->list) {
        if (other->before.kind == ENTRY_FILE && other->before.mtime == copy->after.mtime)
            return true;
    }
    return false;
}

/* The suspects look new, in folders that the host has changed. A deleted file leaves no time. */
static void find_deleted(struct changes *changes, change_vec *suspects)
{
    tracked_visit(changes, suspects, blame_host);
    VEC_EACH (each, suspects) {
        struct change *change = *each;
        if (change->conflict || !change->was_copied_up)
            continue;
        if (may_come_from_elsewhere(changes, change))
            baseline_set(&changes->baseline, (struct base){change->path});
        else
            change->conflict = DELETED;
    }
}

void conflicts_find(struct changes *changes)
{
    cleanup_vec change_vec suspects = {0};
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
            if (change->folder_changed && entry_has_contents(&change->after))
                vec_push(&suspects, change);
        } else if (conflicts_is_recent(changes, before) || change->folder_moved) {
            change->conflict = "was changed or created on the host";
        } else if (entry_has_contents(before) &&
                   (entry_has_contents(&change->after) || before->links > 1)) {
            /* Applying a change to another of its names stamps this one too. */
            note_base(changes, change);
        }
    }
    if (suspects.count)
        find_deleted(changes, &suspects);
}
