#include "broker/review/overlay.h"

#include <linux/capability.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "broker/history/history.h"
#include "broker/review/store.h"
#include "broker/view/as_root.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/sandbox/mount.h"
#include "shell-shim/sandbox/namespaces.h"

#define OWN_MOUNTS "/proc/thread-self/ns/mnt"
#define OTHER_STATE "Set XDG_STATE_HOME to a folder on ext4, XFS or Btrfs"

static bool enter_namespaces(struct overlay *overlay, struct error *err)
{
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); /* see overlay_hand_down_powers */
    if (unshare(CLONE_NEWNS) < 0 && !namespaces_become_owner(CLONE_NEWNS, err))
        return false;
    return (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
            (overlay->outside = open(OWN_MOUNTS, O_RDONLY | O_CLOEXEC)) >= 0 &&
            unshare(CLONE_NEWNS) == 0 &&
            (overlay->inside = open(OWN_MOUNTS, O_RDONLY | O_CLOEXEC)) >= 0) ||
           fail_errno(err, "cannot create the review's namespace");
}

void overlay_override_modes(void)
{
    struct error ignored;
    if (geteuid() != 0)
        (void)!namespaces_become_owner(0, &ignored);
}

void overlay_hand_down_powers(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    if (geteuid() == 0 || syscall(SYS_capget, &header, sets) < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    syscall(SYS_capset, &header, sets);
    for (int each = 0; prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, each, 0, 0) == 0;)
        each++;
}

/* An overlay shows one file system, so another one inside it would seem empty. */
static bool check_no_mounts_in(const char *real, struct error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return fail_errno(err, "cannot list the mounts");
    bool clear = true;
    for (const struct mntent *each; clear && (each = getmntent(table));) {
        const char *rest = path_below(each->mnt_dir, real);
        clear = !rest || !*rest ||
                fail(err,
                     "something is mounted at %s, inside it. Mount that elsewhere, link to it and "
                     "list it in files.read or files.write",
                     each->mnt_dir);
    }
    endmntent(table);
    return clear;
}

static bool check_layer(const struct review *review, const char *real, struct error *err)
{
    if (path_below(review->folder, real))
        return fail(err, "Weir's state lies inside it. Set XDG_STATE_HOME to a folder elsewhere");
    /* Without these, the kernel would mount all the same, and then fail to replace folders. */
    if (setxattr(review->folder, "user.weir", "", 0, 0) < 0)
        return fail(err, "%s cannot hold extended attributes: %s. " OTHER_STATE, review->folder,
                    strerror(errno));
    return check_no_mounts_in(real, err);
}

/* The top of an overlay has the mode of its upper folder, and nothing copies that up. */
static bool match_top(int upper, int real, const char *path, struct error *err)
{
    struct stat status;
    if (fstat(real, &status) < 0 || fchmod(upper, status.st_mode & 01777) < 0)
        return fail_errno(err, "cannot prepare its copy");
    if (geteuid() != 0 && (status.st_uid != geteuid() || status.st_gid != getegid()))
        report("%s has another owner or group than this process, and under --review no such file "
               "can be changed. If it is the group, start Weir with `sg GROUP -c '...'`",
               path);
    return true;
}

static int open_folder(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* By descriptors, since the options' syntax has no room for some paths. It is volatile, or every
 * first write to a file, and the session's end, would wait for all that the disk has queued. */
static bool mount_layer(const struct review *review, size_t index, int real, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct review_layer *layer = &review->layers.items[index];
    const char *scratch = arena_printf(&arena, "%s/" REVIEW_WORK "/%zu", review->folder, index);
    remove_tree(scratch);
    if (!make_directories(scratch, 0700, err))
        return false;
    cleanup_fd int upper = open_folder(layer->upper);
    cleanup_fd int work = open_folder(scratch);
    if (upper < 0 || work < 0)
        return fail_errno(err, "cannot open %s", layer->upper);
    const char *options = arena_printf(&arena,
                                       "lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,"
                                       "workdir=/proc/self/fd/%d,userxattr,index=off,volatile",
                                       real, upper, work);
    if (!match_top(upper, real, layer->real, err))
        return false;
    if (mount("weir-review", layer->real, "overlay", MS_NOSUID | MS_NODEV, options) == 0)
        return true;
    error_set_errno(err, "cannot mount overlayfs");
    if (err->code == ENODEV)
        error_append(err, ". An administrator can load it with `modprobe overlay`");
    else if (err->code == EINVAL)
        error_append(err, ". The file system of %s may be unable to hold the changes. " OTHER_STATE,
                     review->folder);
    return false;
}

/* Root works in another user's folder as its owner, and only a layer can be mapped so. */
static int open_real(const char *path)
{
    cleanup_fd int mapped = geteuid() == 0 ? as_root_copy_as_owner(path) : -1;
    if (mapped >= 0 && !mount_attach(mapped, AT_FDCWD, path))
        return -1;
    return open_folder(path);
}

/* A history that lies in a layer is mounted over its copy, file by file. */
struct passage {
    const char *paths[4];
    int files[4];
    size_t count;
};

static void passage_free(struct passage *passage)
{
    while (passage->count)
        close_fd(&passage->files[--passage->count]);
}

/* SQLite removes the side files when its last reader goes, so this poses as a reader. */
static bool hold_side_files(struct overlay *overlay, const char *history, struct error *err)
{
    struct flock readers = {F_RDLCK, SEEK_SET, .l_start = 0x40000002, .l_len = 510};
    struct history created = {0};
    struct error late;
    bool opened = history_open(&created, history, err);
    if (!history_close(&created, opened ? err : &late) || !opened)
        return false;
    return ((overlay->history_lock = open(history, O_RDONLY | O_CLOEXEC)) >= 0 &&
            TEMP_FAILURE_RETRY(fcntl(overlay->history_lock, F_OFD_SETLKW, &readers)) == 0) ||
           fail_errno(err, "cannot lock %s", history);
}

static bool open_passage(struct passage *passage, struct overlay *overlay,
                         const struct review *review, const char *history, struct arena *arena,
                         struct error *err)
{
    static const char *const endings[] = {"", "-wal", "-shm", "-journal"};
    struct path_walk walk = {0};
    if (!path_resolve(&walk, "/", history, err))
        return false;
    bool is_inside = false;
    VEC_EACH (layer, &review->layers)
        is_inside |= path_below(walk.resolved, layer->real) != NULL;
    if (is_inside && !hold_side_files(overlay, walk.resolved, err))
        return false;
    for (size_t i = 0; is_inside && i < COUNT_OF(endings); i++) {
        const char *path = passage->paths[i] =
            arena_printf(arena, "%s%s", walk.resolved, endings[i]);
        if ((mknod(path, S_IFREG | 0600, 0) < 0 && errno != EEXIST) ||
            (passage->files[passage->count++] = mount_copy(AT_FDCWD, path, 0)) < 0)
            return fail_errno(err, "cannot keep %s out of the review", path);
    }
    return true;
}

bool overlay_enter(struct overlay *overlay, const struct review *review, const char *history,
                   struct error *err)
{
    *overlay = NO_OVERLAY;
    cleanup_arena struct arena arena = {0};
    CLEANUP(passage_free) struct passage passage = {0};
    VEC_EACH (layer, &review->layers) {
        if (!check_layer(review, layer->real, err))
            return fail_within(err, "cannot review %s", layer->real);
    }
    if (!enter_namespaces(overlay, err) ||
        !open_passage(&passage, overlay, review, history, &arena, err))
        return false;
    VEC_EACH (layer, &review->layers) {
        overlay->layers[overlay->count].merged = -1;
        overlay->layers[overlay->count].is_mounted = false;
        if ((overlay->layers[overlay->count++].real = open_real(layer->real)) < 0)
            return fail_errno(err, "cannot review %s", layer->real);
    }
    if ((overlay->read_only = mount_copy(overlay->layers[0].real, "", MOUNT_ATTR_RDONLY)) < 0)
        return fail_errno(err, "cannot review %s", review->layers.items[0].real);
    /* The workspace comes last, since a bare repository may have its worktrees inside. */
    for (size_t i = overlay->count; i-- > 0;) {
        const char *real = review->layers.items[i].real;
        if (!mount_layer(review, i, overlay->layers[i].real, err))
            return fail_within(err, "cannot review %s", real);
        overlay->layers[i].is_mounted = true;
        if ((overlay->layers[i].merged = open_folder(real)) < 0)
            return fail_errno(err, "cannot review %s", real);
    }
    for (size_t i = 0; i < passage.count; i++) {
        cleanup_fd int place = open_without_links(AT_FDCWD, passage.paths[i]);
        if (place < 0 || !mount_attach(passage.files[i], place, ""))
            return fail_errno(err, "cannot keep %s out of the review", passage.paths[i]);
    }
    return true;
}

bool overlay_close(struct overlay *overlay, const struct review *review)
{
    bool is_uncovered = true;
    for (size_t i = 0; i < overlay->count; i++) {
        if (overlay->layers[i].is_mounted)
            is_uncovered &= umount2(review->layers.items[i].real, MNT_DETACH) == 0;
        close_fd(&overlay->layers[i].merged);
        close_fd(&overlay->layers[i].real);
    }
    overlay->count = 0;
    close_fd(&overlay->inside);
    close_fd(&overlay->outside);
    close_fd(&overlay->read_only);
    close_fd(&overlay->history_lock);
    return is_uncovered;
}

static bool switch_mounts(int namespace)
{
    cleanup_fd int cwd = open(".", O_PATH | O_CLOEXEC);
    if (unshare(CLONE_FS) < 0 || setns(namespace, CLONE_NEWNS) < 0)
        return false;
    return cwd < 0 || fchdir(cwd) == 0 || chdir("/") == 0;
}

bool overlay_step_outside(const struct overlay *overlay, struct error *err)
{
    return switch_mounts(overlay->outside) || fail_errno(err, "cannot reach the real workspace");
}

/* To go on would be to change the real files. */
void overlay_step_back(const struct overlay *overlay)
{
    if (switch_mounts(overlay->inside))
        return;
    report("cannot return to the review: %s", strerror(errno));
    _exit(EXIT_WEIR_FAILED);
}
