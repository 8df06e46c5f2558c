#include "shell-shim/files/holdings.h"

#include "common/fault.h"
#include "common/file.h"
#include "shell-shim/files/tree.h"
#include "shell-shim/limits/census.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/procfs.h"

static void note(struct holdings *holdings, int folder, const char *path)
{
    struct stat file;
    if (fstatat(folder, path, &file, 0) == 0 && S_ISREG(file.st_mode))
        vec_push(&holdings->all, ((struct holding){file.st_dev, file.st_ino}));
}

static void note_descriptors(struct holdings *holdings, pid_t pid)
{
    cleanup_dir DIR *listing = opendir(proc_path(pid, "fd").text);
    holdings->are_partial |= !listing && is_fault(errno);
    for (const struct dirent *entry; listing && (entry = next_entry(listing));) {
        struct stat link; /* its mode is the descriptor's */
        if (fstatat(dirfd(listing), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
            link.st_mode & S_IWUSR)
            note(holdings, dirfd(listing), entry->d_name);
    }
}

/* By path, since on overlayfs a line's device and inode may be those of a layer. */
static void note_mappings(struct holdings *holdings, pid_t pid)
{
    cleanup_buffer struct buffer maps = {0};
    if (!proc_read(pid, "maps", &maps)) {
        holdings->are_partial |= is_fault(errno);
        return;
    }
    for (char *rest = (char *)buffer_string(&maps), *line;
         maps.size && (line = strsep(&rest, "\n"));) {
        const char *path = strchr(line, '/');
        if (path && mapping_is_shared(line))
            note(holdings, AT_FDCWD, path);
    }
}

bool holdings_include(struct holdings *holdings, const struct stat *file)
{
    cleanup_vec pid_vec pids = {0};
    if (!holdings->are_listed)
        holdings->are_partial = !census_list(&pids);
    holdings->are_listed = true;
    VEC_EACH (pid, &pids) {
        note_descriptors(holdings, *pid);
        note_mappings(holdings, *pid);
    }
    VEC_EACH (held, &holdings->all) {
        if (held->device == file->st_dev && held->inode == file->st_ino)
            return true;
    }
    return holdings->are_partial;
}

void holdings_free(struct holdings *holdings)
{
    free(holdings->all.items);
}
