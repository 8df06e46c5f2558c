#include "broker/review/durability.h"

#include "broker/review/layer.h"
#include "broker/review/store.h"
#include "common/file.h"
#include "common/text/text.h"

enum {
    /* With more, one sync of the file system is quicker, though it waits for others' writes too. */
    MOST_SYNCED_SINGLY = 64
};

static const char *this_boot(struct arena *arena, struct error *err)
{
    cleanup_buffer struct buffer id = {0};
    return file_read_boot_id(&id, err) ? arena_span(arena, buffer_span(&id)) : NULL;
}

static const char *marked_boot(const struct review *review, struct arena *arena)
{
    return link_text(AT_FDCWD, review_path(review, REVIEW_UNSYNCED, arena), arena);
}

/* A link's text reaches the disk with its name. */
static bool mark(const struct review *review, const char *boot, struct error *err)
{
    return (symlinkat(boot, review->lock, REVIEW_UNSYNCED) == 0 ? fsync(review->lock) == 0
                                                                : errno == EEXIST) ||
           fail_errno(err, "cannot write in %s", review->folder);
}

bool durability_mark(const struct review *review, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *boot = this_boot(&arena, err), *marked = marked_boot(review, &arena);
    if (boot && marked && !string_equal(boot, marked) && review_has(review, REVIEW_BLANK))
        unlinkat(review->lock, REVIEW_UNSYNCED, 0);
    return boot && mark(review, boot, err);
}

bool durability_inherit(const struct review *copy, const struct review *origin, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    return durability_is_in_doubt(origin) ? mark(copy, marked_boot(origin, &arena), err)
                                          : durability_mark(copy, err);
}

bool durability_is_in_doubt(const struct review *review)
{
    cleanup_arena struct arena arena = {0};
    struct error ignored;
    const char *marked = marked_boot(review, &arena);
    return marked && !string_equal(marked, this_boot(&arena, &ignored) ?: "") &&
           !review_has(review, REVIEW_BLANK);
}

/* What is neither a file nor a folder is synced with the folder that names it. */
static bool sync_singly(int folder, int *room)
{
    cleanup_dir DIR *listing = layer_list(folder);
    for (const char *name; listing && (name = next_name(listing));) {
        struct stat status;
        if (--*room < 0 || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
            continue;
        bool is_folder = S_ISDIR(status.st_mode);
        cleanup_fd int entry =
            is_folder ? layer_open_folder(folder, name) : layer_open_file(folder, name, &status);
        if (entry < 0 || !(is_folder ? sync_singly(entry, room) : fsync(entry) == 0))
            return false;
    }
    return listing && errno == 0 && fsync(folder) == 0;
}

bool durability_sync(const char *folder, struct error *err)
{
    cleanup_fd int fd = layer_open_folder(AT_FDCWD, folder);
    return (fd >= 0 && (sync_singly(fd, &(int){MOST_SYNCED_SINGLY}) || syncfs(fd) == 0)) ||
           fail_errno(err, "cannot sync %s", folder);
}

void durability_settle(const struct review *review)
{
    cleanup_arena struct arena arena = {0};
    struct error err;
    if (!marked_boot(review, &arena) || review_has(review, REVIEW_BLANK) ||
        durability_is_in_doubt(review))
        return;
    if (durability_sync(review_path(review, REVIEW_LAYERS, &arena), &err) &&
        (!review_has(review, REVIEW_SNAPSHOTS) ||
         durability_sync(review_path(review, REVIEW_SNAPSHOTS, &arena), &err)))
        unlinkat(review->lock, REVIEW_UNSYNCED, 0);
    else
        report("%s", err.message);
}
