#include "shell-shim/files/lift.h"

#include <stdio.h>

#include "common/file.h"
#include "shell-shim/files/place.h"
#include "shell-shim/files/tree.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/mount.h"

enum {
    MOST_DEPTH = 100
};

static bool lift(int parent, const char *name, int depth);

static bool move(int from, const char *name, int to, int depth)
{
    return renameat2(from, name, to, name, RENAME_NOREPLACE) == 0 || errno == ENOENT ||
           (errno == EXDEV && lift(from, name, depth + 1) &&
            renameat2(from, name, to, name, RENAME_NOREPLACE) == 0);
}

static bool move_all(int from, int to, int depth)
{
    cleanup_dir DIR *listing = tree_list(from, ".");
    for (const struct dirent *entry; listing && (entry = next_entry(listing));) {
        if (!move(from, entry->d_name, to, depth))
            return false;
    }
    return listing;
}

static bool lift(int parent, const char *name, int depth)
{
    char spare[32];
    struct stat status;
    cleanup_fd int old = open_directly(parent, name, O_RDONLY | O_DIRECTORY, 0);
    if (depth > MOST_DEPTH || old < 0 || fstat(old, &status) < 0)
        return false;
    snprintf(spare, sizeof spare, LIFT_PREFIX "%jx", (uintmax_t)status.st_ino);
    if (mkdirat(parent, spare, 0700) < 0)
        return false;
    cleanup_fd int fresh = open_directly(parent, spare, O_RDONLY | O_DIRECTORY, 0);
    if (fresh >= 0 && move_all(old, fresh, depth) && fchmod(fresh, status.st_mode & 07777) == 0 &&
        futimens(fresh, (struct timespec[]){status.st_atim, status.st_mtim}) == 0 &&
        renameat(parent, spare, parent, name) == 0)
        return true;
    move_all(fresh, old, depth);
    unlinkat(parent, spare, AT_REMOVEDIR);
    return false;
}

/* A rename asks for no rights to what is inside the folder. */
bool lift_folder(int parent, const char *name)
{
    unsigned before = capabilities_use(1 << CAP_DAC_OVERRIDE);
    bool lifted = lift(parent, name, 0);
    capabilities_use(before);
    return lifted;
}

/* Overlayfs gives its EXDEV before it looks at whether the target is empty. */
bool lift_folder_if_stuck(int parent, const char *name)
{
    static const char full[] = LIFT_PREFIX "probe";
    if (mkdirat(parent, full, 0700) < 0)
        return false;
    cleanup_fd int folder = open_directly(parent, full, O_PATH | O_DIRECTORY, 0);
    bool is_full = mkdirat(folder, full, 0700) == 0;
    if (is_full && renameat(parent, name, parent, full) == 0) /* someone has emptied it */
        return renameat2(parent, full, parent, name, RENAME_NOREPLACE) == 0;
    bool is_stuck = is_full && errno == EXDEV;
    unlinkat(folder, full, AT_REMOVEDIR);
    unlinkat(parent, full, AT_REMOVEDIR);
    return !is_stuck || lift_folder(parent, name);
}
