/* A call that cannot succeed must spend no budget and prompt nobody. These checks are in the
 * kernel's order, so that the caller gets the error that it would have had. */
#include <stdio.h>
#include <sys/statvfs.h>

#include "common/path.h"
#include "shell-shim/files/pass.h"
#include "shell-shim/files/tree.h"

static int denial(int folder, const char *name, int access)
{
    return faccessat(folder, name, access, AT_EACCESS | AT_EMPTY_PATH) < 0 ? errno : 0;
}

static bool is_read_only(int fd)
{
    struct statvfs system;
    return fstatvfs(fd, &system) == 0 && system.f_flag & ST_RDONLY;
}

static int folder_denial(const struct place *place)
{
    struct statx folder;
    if (is_read_only(place->folder))
        return EROFS;
    return entry_status(place->folder, "", &folder)
               ?: folder.stx_nlink ? denial(place->folder, "", W_OK | X_OK)
                                   : ENOENT;
}

static int file_denial(const struct place *place, int access)
{
    return place->file >= 0 ? denial(place->file, "", access)
                            : denial(place->folder, place->name, access);
}

static bool is_mounted_on(const struct place *place)
{
    return !place->missing && place->status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static int foresee_making(const struct place *place)
{
    if (place->missing != ENOENT)
        return place->missing ?: EEXIST;
    return place->has_slash ? ENOENT : folder_denial(place);
}

static int foresee_linking(const struct pass *pass)
{
    const struct place *source = &pass->source;
    int failure = foresee_making(&pass->target);
    if ((!failure || failure == EACCES) &&
        source->status.stx_mnt_id != mount_of(pass->target.folder))
        return EXDEV;
    return failure ?: place_is(source, S_IFDIR) ? EPERM : 0;
}

/* Of an entry that is there, and is to make way for a folder or for something else. */
static int foresee_displacing(const struct place *place, bool as_folder)
{
    if (place_is(place, S_IFDIR) != as_folder)
        return as_folder ? ENOTDIR : EISDIR;
    if (is_mounted_on(place))
        return EBUSY;
    return as_folder && folder_has_entries(place->folder, place->name) ? ENOTEMPTY : 0;
}

static int foresee_removing(const struct place *place, bool as_folder)
{
    int denied = folder_denial(place);
    if (denied == EROFS || place->missing)
        return denied == EROFS ? EROFS : place->missing;
    if (place->has_slash && !as_folder)
        return place_is(place, S_IFDIR) ? EISDIR : ENOTDIR;
    return denied ?: foresee_displacing(place, as_folder);
}

static int foresee_rename_lookup(const struct pass *pass, bool exchanges)
{
    const struct place *source = &pass->source, *target = &pass->target;
    if (source->missing || (target->missing && (exchanges || target->missing != ENOENT)))
        return source->missing ?: target->missing;
    if (!target->missing && pass->change->flags & RENAME_NOREPLACE)
        return EEXIST;
    if ((source->has_slash && !place_is(source, S_IFDIR)) ||
        (target->has_slash && !place_is(exchanges ? target : source, S_IFDIR)))
        return ENOTDIR;
    if (string_equal(pass->source_path, pass->target_path))
        return 0;
    if (path_below(pass->target_path, pass->source_path))
        return EINVAL;
    return !path_below(pass->source_path, pass->target_path) ? 0 : exchanges ? EINVAL : ENOTEMPTY;
}

static int foresee_renaming(const struct pass *pass)
{
    const struct place *source = &pass->source, *target = &pass->target;
    bool exchanges = pass->change->flags & RENAME_EXCHANGE;
    if (mount_of(source->folder) != mount_of(target->folder))
        return EXDEV;
    int denied = folder_denial(source) ?: folder_denial(target);
    int failure = denied == EROFS ? EROFS : foresee_rename_lookup(pass, exchanges);
    if (failure || string_equal(pass->source_path, pass->target_path))
        return failure;
    if (!(failure = denied) && !target->missing && !exchanges)
        failure = foresee_displacing(target, place_is(source, S_IFDIR));
    return failure ?: is_mounted_on(source) || is_mounted_on(target) ? EBUSY : 0;
}

int failure_foresee(const struct pass *pass)
{
    const struct place *target = &pass->target;
    int flags = pass->change->flags;
    switch (pass->change->kind) {
    case CHANGE_OPEN:
        if (target->missing)
            return folder_denial(target);
        return file_denial(target, (flags & O_ACCMODE) == O_WRONLY ? W_OK : R_OK | W_OK);
    case CHANGE_TRUNCATE:
        return file_denial(target, W_OK);
    case CHANGE_MODE:
        return is_read_only(target->file) ? EROFS : 0;
    case CHANGE_LINK:
        return foresee_linking(pass);
    case CHANGE_RENAME:
        return foresee_renaming(pass);
    case CHANGE_REMOVE:
        return foresee_removing(target, flags & AT_REMOVEDIR);
    default:
        return foresee_making(target);
    }
}
