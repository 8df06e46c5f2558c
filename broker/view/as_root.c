#include "broker/view/as_root.h"

#include <grp.h>
#include <signal.h>
#include <sys/wait.h>

#include "broker/probe.h"
#include "broker/view/hide.h"
#include "common/file.h"
#include "common/path.h"
#include "common/process.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/sandbox/mount.h"

/* Every owner but nobody is left unmapped, so only the permissions for others apply. */
#define OWNERLESS "65534 65534 1"

/* Where secrets usually lie, for file systems that cannot show files under other owners. */
static const struct {
    const char *path;
    int depth;
} searched_folders[] = {{"/etc", 16}, {"/usr/local/etc", 16}, {"/opt", 3}};

static bool write_map(pid_t pid, const char *file, const char *map)
{
    struct error ignored;
    return file_write(AT_FDCWD, proc_path(pid, file).text, 0, 0, span_of(map), &ignored);
}

/* A user namespace to map a mount with, or -1. A child that has exited keeps its own until it is
 * reaped. Each line of a map is the first id on the disk, the id that it is shown as, and a count.
 */
static int open_mapping(const char *users, const char *groups)
{
    pid_t pid = start_empty_child(CLONE_NEWUSER, NULL);
    if (pid < 0)
        return -1;
    int mapping = -1;
    if (write_map(pid, "uid_map", users) && write_map(pid, "gid_map", groups))
        mapping = open(proc_path(pid, "ns/user").text, O_RDONLY | O_CLOEXEC);
    if (mapping < 0)
        probe_failed(errno, "a user namespace");
    waitpid(pid, NULL, __WALL);
    return mapping;
}

/* Exchanges `id` with root's. The rest stay mapped, or their files could not even be replaced. */
static const char *swap_with_root(unsigned id, struct arena *arena)
{
    cleanup_buffer struct buffer map = {0};
    buffer_printf(&map, "%u 0 1\n%u %u %u\n", id, id + 1, id + 1, UINT32_MAX - id - 1);
    if (id > 0)
        buffer_printf(&map, "0 %u 1\n", id);
    if (id > 1)
        buffer_printf(&map, "1 1 %u\n", id - 1);
    return arena_span(arena, buffer_span(&map));
}

static bool map_owners(struct plan_mount *mount, int mapping)
{
    cleanup_fd int source = open_without_links(AT_FDCWD, mount->source);
    cleanup_fd int tree = source < 0 ? -1 : mount_copy(source, "", 0);
    struct mount_attr change = {
        .attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                    (mount->kind == MOUNT_WRITE ? 0 : MOUNT_ATTR_RDONLY),
        .propagation = MS_PRIVATE,
        .userns_fd = mapping,
    };
    if (mapping < 0)
        return false;
    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0) {
        probe_failed(errno, mount->source);
        return false;
    }
    mount->tree = take_fd(&tree);
    return true;
}

static bool hide_by_search(struct view *view, const char *system_folder, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(searched_folders); i++) {
        if (path_below(searched_folders[i].path, system_folder) &&
            !hide_private_files(view, searched_folders[i].path, searched_folders[i].depth, err))
            return false;
    }
    return true;
}

/* An unpacked image is all the user's own, but a root directory can be a whole system's. */
static bool limit_root_directory(struct view *view, int ownerless, struct error *err)
{
    bool mapped = true;
    VEC_EACH (mount, &view->plan.mounts) {
        struct stat status;
        if (mount->kind == MOUNT_READ && !string_equal(mount->source, mount->path) &&
            view_image_path(view, mount->source) &&
            (stat(mount->source, &status) < 0 || S_ISDIR(status.st_mode) ||
             !(status.st_mode & S_IROTH)))
            mapped = map_owners(mount, ownerless) && mapped;
    }
    for (size_t i = 0; !mapped && i < COUNT_OF(searched_folders); i++) {
        const char *folder =
            arena_printf(view->arena, "%s%s", view->image->root, searched_folders[i].path);
        if (!hide_private_files(view, folder, searched_folders[i].depth, err))
            return false;
    }
    return true;
}

/* Where this is not possible the folder is merely not writable, which is safe. */
static void write_as_owner(struct plan_mount *mount)
{
    struct stat status;
    if (stat(mount->source, &status) < 0 || status.st_uid == 0)
        return;
    cleanup_arena struct arena arena = {0};
    cleanup_fd int mapping =
        open_mapping(swap_with_root(status.st_uid, &arena), swap_with_root(status.st_gid, &arena));
    map_owners(mount, mapping);
}

int as_root_copy_as_owner(const char *folder)
{
    struct plan_mount mount = {MOUNT_WRITE, folder, folder, -1};
    write_as_owner(&mount);
    return mount.tree;
}

void as_root_leave_groups(void)
{
    /* This fails in a user namespace that forbids it, whose groups are not root's. */
    if (geteuid() == 0)
        setgroups(0, NULL);
}

bool as_root_limit(struct view *view, const char *const *system_folders, struct error *err)
{
    as_root_leave_groups();
    cleanup_fd int ownerless = open_mapping(OWNERLESS, OWNERLESS);
    bool parts_mapped = true; /* see graft_settings */
    VEC_EACH (mount, &view->plan.mounts) {
        if (mount->kind == MOUNT_WRITE)
            write_as_owner(mount);
        else if (mount->kind == MOUNT_READ && view->adds_settings && !view->image &&
                 path_below(mount->source, SYSTEM_SETTINGS))
            parts_mapped = map_owners(mount, ownerless) && parts_mapped;
        else if (mount->kind == MOUNT_READ && string_is_among(mount->source, system_folders) &&
                 !path_below(mount->source, "/sys") /* which cannot be mapped */ &&
                 !map_owners(mount, ownerless) && !hide_by_search(view, mount->path, err))
            return false;
    }
    if (!parts_mapped && !hide_by_search(view, SYSTEM_SETTINGS, err))
        return false;
    return !view->image || view->image->is_unpacked || limit_root_directory(view, ownerless, err);
}
