#include "broker/audit/shelf/shelf.h"

#include <glob.h>

#include "common/file.h"

enum {
    MOST_OPEN = 128 /* each takes three descriptors, of the usual 1,024 */
};

void shelf_put_away(struct shelf *shelf, size_t index)
{
    struct shelved *history = shelf->histories.items[index];
    if (history->is_open) {
        finder_close(&history->finder);
        history->is_open = false;
        shelf->open--;
    }
}

/* Readers go round them in order, so the nearest before is the one that is needed last. */
static void make_room(struct shelf *shelf, size_t index)
{
    size_t count = shelf->histories.count;
    for (size_t back = 1; back < count && shelf->open >= MOST_OPEN; back++) {
        size_t other = (index + count - back) % count;
        if (!shelf->histories.items[other]->borrowers)
            shelf_put_away(shelf, other);
    }
}

bool shelf_borrow(struct shelf *shelf, size_t index, struct shelved **loan, struct error *err)
{
    struct shelved *history = shelf->histories.items[index];
    if (!history->is_open) {
        make_room(shelf, index);
        if (!finder_open(&history->finder, history->path, err)) {
            finder_close(&history->finder);
            return false;
        }
        history->is_open = true;
        shelf->open++;
    }
    history->borrowers++;
    *loan = history;
    return true;
}

void shelf_return(struct shelved **loan)
{
    if (*loan)
        take_pointer(loan)->borrowers--;
}

static bool is_file(const struct shelved *history, const struct stat *status)
{
    return history->device == status->st_dev && history->inode == status->st_ino;
}

bool shelf_notice_replaced(struct shelf *shelf, size_t index)
{
    struct shelved *history = shelf->histories.items[index];
    struct stat status;
    if (stat(history->path, &status) < 0 || is_file(history, &status))
        return false;
    shelf_put_away(shelf, index);
    history->device = status.st_dev;
    history->inode = status.st_ino;
    return true;
}

static void drop_last(struct shelf *shelf)
{
    shelf_put_away(shelf, shelf->histories.count - 1);
    struct shelved *last = shelf->histories.items[--shelf->histories.count];
    free(last->path);
    free(last);
}

/* A damaged history is an error even in a folder: an answer without it would mislead. */
static bool add_file(struct shelf *shelf, const char *path, bool was_named, struct error *err)
{
    struct stat status = {0};
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return !was_named || fail(err, "%s is not a history; name a file or a folder", path);
    VEC_EACH (known, &shelf->histories) {
        if (is_file(*known, &status) || string_equal((*known)->path, path))
            return true;
    }
    struct shelved *history = allocate(sizeof *history);
    *history = (struct shelved){copy_string(path), status.st_dev, status.st_ino};
    vec_push(&shelf->histories, history);
    cleanup_loan struct shelved *loan = NULL;
    if (shelf_borrow(shelf, shelf->histories.count - 1, &loan, err))
        return true;
    bool is_to_come = err->code == ENOENT || err->code == ENODATA;
    if (shelf->keeps_unreadable && !is_to_come && err->code != EMEDIUMTYPE)
        return true;
    drop_last(shelf);
    return was_named ? shelf->waits && is_to_come : is_to_come || err->code == EMEDIUMTYPE;
}

static int stops_search(const char *path, int code)
{
    (void)path;
    return code != ENOENT && code != ENOTDIR;
}

static bool add_folder(struct shelf *shelf, const char *folder, const char *patterns,
                       struct error *err)
{
    cleanup_buffer struct buffer pattern = {0};
    for (const char *c = folder; *c; c++)
        buffer_printf(&pattern, strchr("\\*?[{},", *c) ? "\\%c" : "%c", *c);
    buffer_printf(&pattern, "/%s", patterns);
    CLEANUP(globfree) glob_t found = {0};
    int result = glob(pattern.data, GLOB_BRACE, stops_search, &found);
    if (result != 0 && result != GLOB_NOMATCH)
        return fail_errno(err, "cannot search all of %s for histories", folder);
    shelf->is_several = true;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!add_file(shelf, found.gl_pathv[i], false, err))
            return false;
    }
    return shelf->waits || shelf->histories.count ||
           fail(err, "there is no history in %s. In a folder, their names must end in .db", folder);
}

bool shelf_scan(struct shelf *shelf, struct error *err)
{
    shelf->is_several |= shelf->places.count > 1;
    for (size_t i = 0; i < shelf->places.count; i++) {
        const char *place = shelf->places.items[i];
        struct stat status;
        bool is_folder = stat(place, &status) == 0 && S_ISDIR(status.st_mode);
        if (!(is_folder ? add_folder(shelf, place, "{*.db,*/*.db,*/*/*.db}", err)
                        : add_file(shelf, place, true, err)))
            return false;
    }
    return !shelf->state_root || add_folder(shelf, shelf->state_root, "*/history.db", err);
}

void shelf_close(struct shelf *shelf)
{
    while (shelf->histories.count)
        drop_last(shelf);
    free(shelf->histories.items);
}
