#include "shell-shim/sandbox/mount.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "common/memory.h"

int open_directly(int folder, const char *path, int flags, mode_t mode)
{
    struct open_how how = {flags | O_CLOEXEC, flags & O_CREAT ? mode & ALLPERMS : 0,
                           RESOLVE_NO_SYMLINKS};
    return syscall(SYS_openat2, folder, path, &how, sizeof how);
}

int open_without_links(int root, const char *path)
{
    if (root != AT_FDCWD && path[0] == '/')
        path = path[1] ? path + 1 : ".";
    return open_directly(root, path, O_PATH, 0);
}

int mount_copy(int dir, const char *name, uint64_t attributes)
{
    cleanup_fd int tree = open_tree(dir, name,
                                    OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE |
                                        AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    if (tree >= 0 && attributes &&
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0)
        return -1;
    return take_fd(&tree);
}

int mount_new(const char *type, const char *const *options, uint64_t attributes)
{
    cleanup_fd int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    for (; *options; options += 2) {
        if (fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0) < 0)
            return -1;
    }
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

/* In a user namespace, it must keep access times as the one that is visible does. */
int mount_new_proc(uint64_t attributes)
{
    struct statvfs visible;
    if (statvfs("/proc", &visible) < 0)
        return -1;
    if (!(visible.f_flag & ST_RELATIME))
        attributes |= visible.f_flag & ST_NOATIME ? MOUNT_ATTR_NOATIME : MOUNT_ATTR_STRICTATIME;
    if (visible.f_flag & ST_NODIRATIME)
        attributes |= MOUNT_ATTR_NODIRATIME;
    return mount_new("proc", (const char *[]){NULL},
                     attributes | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
}

bool mount_attach(int tree, int dir, const char *name)
{
    return move_mount(tree, "", dir, name, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

bool mount_bind(int source_dir, const char *source, int dir, const char *name, uint64_t attributes)
{
    cleanup_fd int tree = mount_copy(source_dir, source, attributes);
    return tree >= 0 && mount_attach(tree, dir, name);
}
