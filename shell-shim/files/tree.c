#include "shell-shim/files/tree.h"

#include <limits.h>

#include "common/file.h"
#include "shell-shim/files/place.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/mount.h"

DIR *tree_list(int folder, const char *name)
{
    cleanup_fd int fd = open_directly(folder, name, O_RDONLY | O_DIRECTORY, 0);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (listing)
        take_fd(&fd);
    return listing;
}

static unsigned char type_of(int folder, const struct dirent *entry)
{
    struct statx status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type;
    return entry_status(folder, entry->d_name, &status) ? DT_REG : IFTODT(status.stx_mode);
}

static void descend(struct tree_walk *walk, int folder, const char *name)
{
    size_t size = walk->below.size;
    errno = ENAMETOOLONG;
    cleanup_dir DIR *listing = size < PATH_MAX ? tree_list(folder, name) : NULL;
    for (const struct dirent *found; listing && (found = next_entry(listing));) {
        buffer_printf(&walk->below, "/%s", found->d_name);
        struct tree_entry entry = {dirfd(listing), found->d_name, walk->below.data,
                                   type_of(dirfd(listing), found)};
        if (walk->visit(&entry, walk->context) && entry.type == DT_DIR)
            descend(walk, entry.folder, entry.name);
        buffer_resize(&walk->below, size);
    }
    if (errno && errno != ENOENT)
        walk->failure = errno;
}

void tree_walk(struct tree_walk *walk, int folder, const char *name)
{
    unsigned before = capabilities_use(1 << CAP_DAC_OVERRIDE);
    descend(walk, folder, name);
    capabilities_use(before);
    buffer_free(&walk->below);
}

bool folder_has_entries(int folder, const char *name)
{
    cleanup_dir DIR *listing = tree_list(folder, name);
    return listing && next_entry(listing);
}
