#include "broker/review/write_back.h"

#include <stdio.h>
#include <sys/param.h>

#include "broker/review/layer.h"
#include "common/order.h"
#include "common/path.h"
#include "shell-shim/process/inspect.h"

#define RACED_ON_HOST "was changed on the host during the apply"
#define RACED_IN_SESSION "was changed in the session during the apply"

enum {
    /* With more changes than this, one sync of the file system is quicker than one for each. */
    MOST_SYNCED_SINGLY = 100,
};

struct writing {
    struct changes *changes;
    mode_t umask;
    bool syncs_singly;
    int64_t mtime; /* for the next file */
};

/* A file or link that is ready to take its place. */
struct staged {
    int folder;
    int file; /* or -1 */
    bool is_named;
};

static void staged_free(struct staged *staged)
{
    if (staged->is_named)
        unlinkat(staged->folder, STAGED_NAME, 0);
    close_fd(&staged->file);
    close_fd(&staged->folder);
}

static bool give_up(struct change *change, const char *conflict)
{
    change->conflict = conflict;
    change->is_left = true;
    return true;
}

static bool fail_to_write(struct change *change, struct error *err)
{
    if (layer_has_vanished(errno) || errno == EEXIST || errno == ENOTEMPTY)
        return give_up(change, RACED_ON_HOST);
    return fail_errno(err, "cannot write %s", change->path);
}

/* The time of change is no use here: removing a file's other name stamps it. */
static bool is_as_expected(int folder, const struct change *change,
                           const struct tree_entry *expected)
{
    struct tree_entry now;
    return entry_look(folder, path_name(change->path), &now) && now.kind == expected->kind &&
           (!entry_has_contents(&now) ||
            (now.inode == expected->inode && now.size == expected->size &&
             now.mtime == expected->mtime));
}

static bool finish(struct writing *writing, struct change *change, int folder, struct error *err)
{
    struct base base = {change->path, .print = change->print};
    if (entry_has_contents(&change->after))
        entry_look(folder, path_name(change->path), &base.entry);
    /* The host may have been quicker, so its next look goes by the contents. */
    if (base.entry.size <= MOST_READ_BYTES)
        base.entry.ctime = 0;
    base.is_live = writing->changes->review->is_running && change->after.kind != ENTRY_NONE;
    baseline_set(&writing->changes->baseline, base);
    change->is_applied = true;
    return !writing->syncs_singly || fsync(folder) == 0 || errno == EINVAL ||
           fail_errno(err, "cannot write %s", change->path);
}

/* A rename replaces a file or link with another. All else has to make way first. */
static bool must_make_way(const struct change *change)
{
    return change->before.kind != ENTRY_NONE &&
           (change->before.kind == ENTRY_FOLDER || !entry_has_contents(&change->after));
}

static bool remove_real(struct writing *writing, struct change *change, struct error *err)
{
    bool is_folder = change->before.kind == ENTRY_FOLDER;
    cleanup_fd int folder =
        entry_open_folder_to_change(writing->changes->real, path_folder(change->path));
    if (folder < 0)
        return fail_to_write(change, err);
    if (!is_as_expected(folder, change, &change->before))
        return give_up(change, RACED_ON_HOST);
    if (is_folder) {
        cleanup_fd int inside = entry_open_folder(writing->changes->real, span_of(change->path));
        unlinkat(inside, STAGED_NAME, 0);
    }
    if (unlinkat(folder, path_name(change->path), is_folder ? AT_REMOVEDIR : 0) < 0)
        return fail_to_write(change, err);
    return change->after.kind != ENTRY_NONE || finish(writing, change, folder, err);
}

/* A replaced file keeps its owner, as far as the user may give it. Root gives a new entry the
 * workspace's, as a session without --review would. */
static void set_owner(const struct writing *writing, int folder, const char *name,
                      const struct change *change)
{
    struct tree_entry model = change->before;
    bool is_root = geteuid() == 0;
    if (entry_has_contents(&model) || (is_root && entry_look(writing->changes->real, "", &model)))
        (void)!fchownat(folder, name, is_root ? model.owner : (uid_t)-1, model.group,
                        AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

static bool make_folder(struct writing *writing, struct change *change, struct error *err)
{
    const char *name = path_name(change->path);
    cleanup_fd int folder =
        entry_open_folder_to_change(writing->changes->real, path_folder(change->path));
    if (folder < 0 || mkdirat(folder, name, (change->after.mode & ACCESSPERMS) | S_IRWXU) < 0)
        return fail_to_write(change, err);
    set_owner(writing, folder, name, change);
    return finish(writing, change, folder, err);
}

/* A patch shows only whether a file is executable, so that is all that an existing one takes. */
static mode_t choose_mode(const struct writing *writing, const struct change *change)
{
    bool is_new = change->before.kind != ENTRY_FILE;
    mode_t mode = is_new ? (change->after.mode & ~writing->umask) | S_IRUSR : change->before.mode;
    mode &= ACCESSPERMS;
    if (!entry_is_executable(&change->after))
        return is_new || mode & S_IXUSR ? mode & ~0111 : mode;
    return mode & S_IXUSR ? mode : mode | S_IXUSR | (mode & 0444) >> 2;
}

/* The copy is what gets hashed, since the session cannot change that. */
static bool check_copy(const struct staged *staged, const struct tree_entry *source,
                       struct fingerprint *print, struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    if (source->size > MOST_READ_BYTES)
        *print = fingerprint_of_version(source);
    else if (fd_read_all(staged->file, MOST_READ_BYTES, &bytes, err))
        *print = fingerprint_of(buffer_span(&bytes));
    else
        return false;
    return true;
}

static bool open_staged(struct staged *staged)
{
    staged->file = openat(staged->folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (staged->file >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return staged->file >= 0;
    staged->file = openat(staged->folder, STAGED_NAME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return staged->is_named = staged->file >= 0;
}

/* Leaves `print` unknown if the session is changing the file. */
static bool stage_file(struct writing *writing, struct change *change, struct staged *staged,
                       struct fingerprint *print, struct error *err)
{
    struct tree_entry first, last;
    cleanup_fd int source = entry_open_file(writing->changes->upper, change->path, &first);
    if (source < 0)
        return layer_has_vanished(errno) || fail_errno(err, "cannot read %s", change->path);
    if (!open_staged(staged) || !layer_copy_bytes(source, staged->file, first.size) ||
        lseek(staged->file, 0, SEEK_SET) < 0)
        return fail_errno(err, "cannot write %s", change->path);
    if (!entry_look(source, "", &last) || !entry_same_version(&first, &last))
        return true;
    set_owner(writing, staged->file, "", change);
    const struct timespec times[] = {{0, UTIME_OMIT},
                                     {writing->mtime / 1000000000, writing->mtime % 1000000000}};
    bool needs_sync = writing->syncs_singly || change->before.kind != ENTRY_NONE;
    if (fchmod(staged->file, choose_mode(writing, change)) < 0 ||
        futimens(staged->file, times) < 0 || (needs_sync && fsync(staged->file) < 0))
        return fail_errno(err, "cannot write %s", change->path);
    return check_copy(staged, &first, print, err) || fail_within(err, "%s", change->path);
}

static bool stage_link(struct writing *writing, struct change *change, struct staged *staged,
                       struct fingerprint *print, struct error *err)
{
    cleanup_buffer struct buffer target = {0};
    if (!entry_read(writing->changes->upper, change->path, ENTRY_LINK, &target, err))
        return layer_has_vanished(err->code);
    if (symlinkat(target.data, staged->folder, STAGED_NAME) < 0)
        return fail_errno(err, "cannot write %s", change->path);
    staged->is_named = true;
    set_owner(writing, staged->folder, STAGED_NAME, change);
    *print = fingerprint_of(buffer_span(&target));
    return true;
}

static bool put_in_place(struct staged *staged, const char *name, bool replaces)
{
    if (!staged->is_named) {
        if (linkat(AT_FDCWD, own_fd_path(staged->file).text, staged->folder,
                   replaces ? STAGED_NAME : name, AT_SYMLINK_FOLLOW) < 0)
            return false;
        if (!(staged->is_named = replaces))
            return true;
    }
    staged->is_named = renameat(staged->folder, STAGED_NAME, staged->folder, name) < 0;
    return !staged->is_named;
}

static bool write_contents(struct writing *writing, struct change *change, struct error *err)
{
    CLEANUP(staged_free)
    struct staged staged = {
        entry_open_folder_to_change(writing->changes->real, path_folder(change->path)), -1};
    if (staged.folder < 0)
        return fail_to_write(change, err);
    unlinkat(staged.folder, STAGED_NAME, 0); /* of an apply that was interrupted */
    struct fingerprint print = {0};
    if (!(change->after.kind == ENTRY_LINK ? stage_link : stage_file)(writing, change, &staged,
                                                                      &print, err))
        return false;
    if (!print.is_known || (change->print.is_known && !fingerprint_equal(&print, &change->print)))
        return give_up(change, RACED_IN_SESSION);
    change->print = print;

    const struct tree_entry *expected =
        must_make_way(change) ? &(struct tree_entry){0} : &change->before;
    if (!is_as_expected(staged.folder, change, expected))
        return give_up(change, RACED_ON_HOST);
    if (!put_in_place(&staged, path_name(change->path), expected->kind != ENTRY_NONE))
        return fail_to_write(change, err);
    return finish(writing, change, staged.folder, err);
}

static int compare_mtimes(const void *a, const void *b)
{
    int64_t one = (*(struct change *const *)a)->after.mtime;
    int64_t other = (*(struct change *const *)b)->after.mtime;
    return ORDER(one, other);
}

/* Files are stamped with the present, so that the host's builds notice them, but in the order that
 * they have in the review, so that an object which was stale there is stale here. */
static bool write_all_contents(struct writing *writing, struct error *err)
{
    cleanup_vec change_vec order = {0};
    CHANGES_EACH (change, writing->changes) {
        if (entry_has_contents(&change->after))
            vec_push(&order, change);
    }
    if (order.count)
        qsort(order.items, order.count, sizeof(struct change *), compare_mtimes);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    writing->mtime = nanoseconds_of(now);
    VEC_EACH (each, &order) {
        writing->mtime += each > order.items && compare_mtimes(each - 1, each) != 0;
        if (!write_contents(writing, *each, err))
            return false;
    }
    return true;
}

static bool write_all(struct writing *writing, struct error *err)
{
    struct changes *changes = writing->changes;
    for (size_t i = changes->list.count; i-- > 0;) {
        struct change *change = &changes->list.items[i];
        if (!change->is_left && must_make_way(change) && !remove_real(writing, change, err))
            return false;
    }
    CHANGES_EACH (change, changes) {
        if (change->after.kind == ENTRY_FOLDER && !make_folder(writing, change, err))
            return false;
    }
    if (!write_all_contents(writing, err))
        return false;
    cleanup_fd int root = entry_open_folder(changes->real, SPAN(""));
    return writing->syncs_singly || syncfs(root) == 0 ||
           fail_errno(err, "cannot write the workspace to the disk");
}

/* So that a later session on the review sees the real file, with what the host does to it next. */
static void uncover_applied(const struct changes *changes)
{
    VEC_EACH (change, &changes->list) {
        if (!change->is_applied || change->is_under_cover || change->after.kind == ENTRY_FOLDER)
            continue;
        cleanup_fd int folder =
            entry_open_folder_to_change(changes->upper, path_folder(change->path));
        unlinkat(folder, path_name(change->path), 0);
    }
}

bool write_back(struct changes *changes, struct error *err)
{
    size_t count = 0;
    CHANGES_EACH (change, changes)
        count++;
    struct writing writing = {changes, umask(0), count <= MOST_SYNCED_SINGLY};
    umask(writing.umask);
    bool written = write_all(&writing, err);
    struct error ignored; /* the next look notes whatever agrees by then */
    if (baseline_save(&changes->baseline, &ignored) && written && !changes->review->is_running)
        uncover_applied(changes);
    return written;
}
