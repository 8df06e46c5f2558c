#include "shell-shim/reads/names.h"

#include <sys/statvfs.h>

#include "common/clock.h"
#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/files/lift.h"
#include "shell-shim/files/place.h"
#include "shell-shim/sandbox/mount.h"

int open_folder_of(const struct files_view *view, const char *path)
{
    cleanup_arena struct arena arena = {0};
    return open_without_links(view->root, path_parent(&arena, path));
}

/* On older kernels O_PATH itself raises an event, which other sessions would count. */
int open_entry(int folder, const char *path)
{
    return open_tree(folder, path_name(path), AT_SYMLINK_NOFOLLOW | OPEN_TREE_CLOEXEC);
}

/* The shim's capabilities do not reach a file of the user's whose group is not mapped. To nobody,
 * all unmapped users look like itself, but only the owner is kept out by the owner's bits. */
bool check_stays_closed(int folder, const char *path, struct error *err)
{
    cleanup_fd int entry = open_entry(folder, path);
    int closed = entry < 0 ? folder : entry;
    struct stat status;
    struct statvfs mount;
    if ((entry < 0 && is_fault(errno)) || fstat(closed, &status) < 0 ||
        fstatvfs(closed, &mount) < 0)
        return !is_fault(errno) || fail_errno(err, "cannot watch %s for reads", path);
    return status.st_uid != getuid() || status.st_mode & (entry < 0 ? S_IXUSR : S_IRUSR) ||
           mount.f_flag & ST_RDONLY ||
           fail(err,
                "cannot watch %s for reads: its owner may not read it, but could change that. "
                "Change its mode or its folder's, or add it to files.hide",
                path);
}

static bool is_named(const struct name *name, const char *path, const char *shown)
{
    return string_equal(name->shown, shown) && (name->is_gone || string_equal(name->path, path));
}

static void drop(struct names *names, struct name *name)
{
    close_fd(&name->fd);
    free(name->path);
    free(name->shown);
    vec_remove(&names->all, name);
}

/* Such a name lasts a moment, and would mean nothing in the history. */
static bool is_passing(const char *path)
{
    return strstr(path, "/" LIFT_PREFIX);
}

void names_add(struct names *names, int fd, const char *path, const char *shown)
{
    if (is_passing(path) && names->all.count && names->all.items[0].fd >= 0) {
        close_fd(&fd);
        return;
    }
    struct name added = {fd, false, copy_string(path), copy_string(shown)};
    for (size_t i = names->all.count; i-- > 0;) {
        if (is_named(&names->all.items[i], path, shown))
            drop(names, &names->all.items[i]);
    }
    vec_push(&names->all, added);
}

void names_free(struct names *names)
{
    while (names->all.count)
        drop(names, &names->all.items[names->all.count - 1]);
    free(names->all.items);
}

/* Whether the rules would see no difference if the entry were at `path`. */
static bool is_as_good(const struct files_view *view, const struct name *name, const char *path)
{
    const struct region *region = region_of(view->regions, path);
    return string_equal(name->path, name->shown) && region &&
           region_wants_file(view->regions, region, path) &&
           file_rules_alike(&view->regions->plan->file_rules, FILE_READ, name->path, path);
}

static void replace(char **string, const char *text)
{
    free(*string);
    *string = copy_string(text);
}

/* An overlay leaves a lower file as it was when its only name is removed. */
static bool lives_on(const struct stat *before, const struct stat *now)
{
    return now->st_nlink > 0 && (before->st_nlink > 1 ||
                                 microseconds_of(before->st_ctim) != microseconds_of(now->st_ctim));
}

static void let_go(struct name *name)
{
    close_fd(&name->fd);
    name->is_gone = true;
}

/* Returns whether the file may have got away by this name. */
static bool follow(struct name *name, const struct stat *before, struct stat *now,
                   struct name_check *check)
{
    cleanup_arena struct arena arena = {0};
    const char *link = own_fd_name(name->fd, &arena);
    const char *last_word = link ? strrchr(link, ' ') : NULL;
    bool is_unlinked = last_word && string_equal(last_word, " (deleted)");
    bool is_lost = fstat(name->fd, now) < 0 || !link || !starts_with(link, check->view.prefix);
    if (is_lost || is_unlinked) {
        let_go(name);
        return is_lost || lives_on(before, now);
    }
    const char *path = link + strlen(check->view.prefix);
    if (string_equal(name->path, path))
        return false;
    bool is_known = is_as_good(&check->view, name, path);
    if (is_known && is_passing(path))
        return false;
    replace(&name->path, path);
    if (is_known)
        replace(&name->shown, path);
    return !is_known;
}

static bool is_in_place(struct names *names, const struct name *name, const struct files_view *view)
{
    cleanup_fd int folder = open_folder_of(view, name->path);
    struct stat found;
    if (folder < 0 || fstatat(folder, path_name(name->path), &found, AT_SYMLINK_NOFOLLOW) < 0 ||
        !same_file(&found, &names->status))
        return false;
    names->status = found;
    return true;
}

/* A mentioned name that it was moved to has been added by now. */
static bool has_successor(struct names *names, const struct name *name,
                          const struct files_view *view)
{
    VEC_EACH (other, &names->all) {
        if (other != name && !other->is_gone && is_as_good(view, name, other->path) &&
            is_in_place(names, other, view))
            return true;
    }
    return false;
}

static bool is_repeated(const struct names *names, const struct name *name)
{
    VEC_EACH (other, &names->all) {
        if (other != name && !other->is_gone && is_named(name, other->path, other->shown))
            return true;
    }
    return false;
}

bool names_check(struct names *names, struct name_check *check)
{
    struct stat before = names->status;
    bool is_settled = true;
    for (size_t i = names->all.count; i-- > 0;) {
        struct name *name = &names->all.items[i];
        bool got_away = false, is_spare = false;
        if (name->fd >= 0) {
            got_away = follow(name, &before, &names->status, check);
        } else if (!name->is_gone && !is_in_place(names, name, &check->view)) {
            is_spare = has_successor(names, name, &check->view);
            /* If it was only removed, the end of its watch is about to say so. */
            is_settled &= is_spare || check->is_final;
            if ((got_away = !is_spare && check->is_final))
                let_go(name);
        }
        if (got_away || names->status.st_nlink > before.st_nlink)
            tally_add(check->tally, name->shown);
        if (is_spare || is_repeated(names, name))
            drop(names, name);
    }
    return is_settled;
}
