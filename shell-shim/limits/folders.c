#include "shell-shim/limits/folders.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "shell-shim/limits/setting.h"

enum {
    BYTES_PER_FILE = 1024, /* about what the kernel needs for an empty one */
    STEPS = 64,            /* a folder is resized when it is off by this share of the budget */
};

void folders_find(struct folders *folders, const struct plan *plan, int64_t memory)
{
    *folders = (struct folders){allocate(sizeof(struct folder) * (plan->mounts.count + 1)),
                                .budget = memory / 4 * 3};
    VEC_EACH (mount, &plan->mounts) {
        struct statfs now;
        if (mount->kind != MOUNT_PRIVATE || plan_mount_of(plan, mount->path) != mount ||
            statfs(mount->path, &now) < 0 || now.f_type != TMPFS_MAGIC)
            continue;
        int64_t bytes = (int64_t)now.f_blocks * now.f_bsize;
        folders->items[folders->count++] =
            (struct folder){mount->path, bytes, (int64_t)now.f_files, .room = bytes};
    }
}

static bool set_option(int context, const char *name, int64_t number)
{

    return fsconfig(context, FSCONFIG_SET_STRING, name, decimal_of(number).text, 0) == 0;
}

static bool resize(struct folder *folder, int64_t room, int64_t budget)
{
    cleanup_fd int context = fspick(AT_FDCWD, folder->path, FSPICK_CLOEXEC);
    int64_t files = MIN(folder->usual_files, budget / BYTES_PER_FILE / 4);
    if (context < 0 || !set_option(context, "size", room) ||
        !set_option(context, "nr_inodes", files))
        return false;
    if (fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
        return false;
    folder->room = room;
    return true;
}

/* The kernel refuses a size that the folder has outgrown meanwhile. */
static bool resize_soon(struct folder *folder, int64_t room, int64_t budget)
{
    for (int64_t extra = 0; !resize(folder, room + extra, budget);
         extra = 2 * extra + budget / STEPS) {
        if (errno != EINVAL || extra > budget)
            return false;
    }
    return true;
}

int64_t folders_fit(struct folders *folders)
{
    int64_t total = 0, step = folders->budget / STEPS;
    VEC_EACH (folder, folders) {
        struct statfs now = {0};
        statfs(folder->path, &now);
        folder->used = (int64_t)(now.f_blocks - now.f_bfree) * now.f_bsize;
        total += folder->used + (int64_t)(now.f_files - now.f_ffree) * BYTES_PER_FILE;
    }
    VEC_EACH (folder, folders) {
        /* A step is always left, for the likes of a lock file or the session's certificates. */
        int64_t room = MAX(folder->used + MAX(folders->budget - total, 0), step);
        room = MIN(room, folder->usual_bytes);
        if (llabs(room - folder->room) > step && !resize_soon(folder, room, folders->budget))
            folders->failure = errno;
    }
    return total;
}

const char *folders_newly_full(struct folders *folders)
{
    VEC_EACH (folder, folders) {
        struct statfs now;
        bool is_full = statfs(folder->path, &now) == 0 && (!now.f_bfree || !now.f_ffree);
        if (!atomic_exchange(&folder->is_full, is_full) && is_full)
            return folder->path;
    }
    return NULL;
}
