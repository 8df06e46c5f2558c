#include "broker/limits/usage.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "broker/limits/unlinked.h"
#include "broker/review/layer.h"
#include "broker/review/store.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/path.h"
#include "common/process.h"
#include "shell-shim/sandbox/namespaces.h"

enum {
    DEEPEST = 2000, /* folders within folders. No path can name a deeper one */
    WANTED = STATX_TYPE | STATX_INO | STATX_NLINK | STATX_BLOCKS | STATX_CTIME | STATX_BTIME,
};

/* The top of one of a review's overlays. */
struct overlaid {
    dev_t device;
    ino_t inode;
    const char *upper;
};

struct walk {
    struct timespec began;
    struct usage usage;
    VEC(dev_t) devices;
    VEC(struct overlaid) overlays;
    bool may_read_all; /* or has tried to be allowed to */
};

static void add_file(struct walk *walk, const struct statx *file)
{
    int64_t names = S_ISDIR(file->stx_mode) ? 1 : MAX(file->stx_nlink, 1);
    int64_t bytes = MAX((int64_t)file->stx_blocks * S_BLKSIZE, LEAST_FILE_BYTES) / names;
    if (file->stx_mask & STATX_BTIME && time_reaches(file->stx_btime, walk->began)) {
        walk->usage.created += bytes;
        return;
    }
    walk->usage.older += bytes;
    if (time_reaches(file->stx_ctime, walk->began))
        walk->usage.older_changed += bytes;
}

static dev_t device_of(const struct statx *file)
{
    return makedev(file->stx_dev_major, file->stx_dev_minor);
}

static bool knows_device(const struct walk *walk, dev_t device)
{
    VEC_EACH (known, &walk->devices) {
        if (*known == device)
            return true;
    }
    return false;
}

static void add_device(struct walk *walk, dev_t device)
{
    if (!knows_device(walk, device))
        vec_push(&walk->devices, device);
}

/* The sandbox can take its user's rights to a folder away. In a user namespace of its own, this
 * process overrides the modes of that user's files. Returns whether it is worth trying again. */
static bool overcome_modes(struct walk *walk)
{
    if (errno != EACCES || walk->may_read_all)
        return false;
    walk->may_read_all = true;
    struct error ignored;
    /* Only a dumpable process owns its uid_map. */
    bool is_mapped = prctl(PR_SET_DUMPABLE, 1) == 0 && namespaces_become_owner(0, &ignored);
    prctl(PR_SET_DUMPABLE, 0);
    walk->usage.is_whole &= is_mapped;
    return true;
}

/* What has gone takes no room, and what stays closed is another user's, to the sandbox too. */
static void note_failure(struct walk *walk)
{
    walk->usage.is_whole &=
        errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES;
}

static bool look_at(struct walk *walk, int folder, const char *name, struct statx *file)
{
    while (statx(folder, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, WANTED, file) < 0) {
        if (!overcome_modes(walk)) {
            note_failure(walk);
            return false;
        }
    }
    return true;
}

static DIR *open_folder(struct walk *walk, int folder, const char *name)
{
    int fd;
    while ((fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW)) < 0) {
        if (!overcome_modes(walk)) {
            note_failure(walk);
            return NULL;
        }
    }
    return fdopendir(fd);
}

static const char *upper_of(const struct walk *walk, const struct statx *folder)
{
    VEC_EACH (top, &walk->overlays) {
        if (top->inode == folder->stx_ino && top->device == device_of(folder))
            return top->upper;
    }
    return NULL;
}

/* In a review, only what the `upper` folder lists is the session's; the rest is the host's to
 * change. Elsewhere that is -1. */
static void add_tree(struct walk *walk, int folder, int upper, const char *name, int depth)
{
    struct statx file;
    if (!look_at(walk, folder, name, &file))
        return;
    add_file(walk, &file);
    add_device(walk, device_of(&file));
    if (!S_ISDIR(file.stx_mode))
        return;
    walk->usage.is_whole &= depth < DEEPEST;
    cleanup_dir DIR *entries = depth < DEEPEST ? open_folder(walk, folder, name) : NULL;
    const char *top = upper_of(walk, &file);
    bool is_reviewed = entries && (top || upper >= 0);
    cleanup_dir DIR *changed = is_reviewed ? open_folder(walk, upper, top ?: name) : NULL;
    DIR *listing = is_reviewed ? changed : entries;
    for (const char *member; listing && (member = next_name(listing));)
        add_tree(walk, dirfd(entries), changed ? dirfd(changed) : -1, member, depth + 1);
    walk->usage.is_whole &= !listing || !errno || errno == ENOENT;
}

static bool lies_in_another(const struct plan *plan, const struct plan_mount *mount)
{
    VEC_EACH (other, &plan->mounts) {
        const char *rest =
            other->kind == MOUNT_WRITE ? path_below(mount->source, other->source) : NULL;
        if (rest && (*rest || other < mount))
            return true;
    }
    return false;
}

static void find_overlays(struct walk *walk, const struct workspace *workspace, struct arena *arena)
{
    CLEANUP(review_close) struct review review = {.folder = workspace->review, .lock = -1};
    review_add_layers(&review, workspace, arena);
    VEC_EACH (layer, &review.layers) {
        struct stat top, upper;
        if (stat(layer->upper, &upper) == 0) /* older kernels give a mapping this device */
            add_device(walk, upper.st_dev);
        if (stat(layer->real, &top) == 0)
            vec_push(&walk->overlays, (struct overlaid){top.st_dev, top.st_ino, layer->upper});
    }
}

/* Its processes come first: after overcome_modes, they are out of reach. */
static struct usage count_all(const struct usage_subject *subject)
{
    const struct plan *plan = subject->plan;
    struct walk walk = {subject->began, {.is_whole = true}, .may_read_all = geteuid() == 0};
    cleanup_arena struct arena arena = {0};
    if (subject->workspace->review)
        find_overlays(&walk, subject->workspace, &arena);
    struct unlinked_files unlinked = {0};
    unlinked_find(subject->sandbox, WANTED, &unlinked);
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind == MOUNT_WRITE && !lies_in_another(plan, mount))
            add_tree(&walk, AT_FDCWD, -1, mount->source, 0);
    }
    for (size_t i = 0; walk.overlays.count && i < unlinked.overlay_devices.count; i++)
        add_device(&walk, unlinked.overlay_devices.items[i]);
    VEC_EACH (file, &unlinked.all) {
        if (knows_device(&walk, device_of(file)))
            add_file(&walk, file);
    }
    free(unlinked.all.items);
    free(unlinked.overlay_devices.items);
    free(walk.devices.items);
    free(walk.overlays.items);
    return walk.usage;
}

/* The broker's descriptors carry the locks that say that its session is running. */
static _Noreturn void count_and_tell(int result, const struct usage_subject *subject)
{
    struct rlimit most = {subject->plan->open_files.rlim_max, subject->plan->open_files.rlim_max};
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || !give_descriptors(&result, 1, 0) ||
        setrlimit(RLIMIT_NOFILE, &most) < 0)
        _exit(EXIT_WEIR_FAILED);
    struct usage usage = count_all(subject);
    _exit(write(FIRST_GIVEN_FD, &usage, sizeof usage) == sizeof usage ? 0 : EXIT_WEIR_FAILED);
}

bool usage_count_start(struct usage_count *count, const struct usage_subject *subject)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    cleanup_fd int ours = ends[0];
    cleanup_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        count_and_tell(theirs, subject);
    if (pid > 0)
        *count = (struct usage_count){pid, take_fd(&ours)};
    return pid > 0;
}

struct usage usage_count_finish(struct usage_count *count)
{
    struct usage usage;
    if (TEMP_FAILURE_RETRY(read(count->result, &usage, sizeof usage)) != sizeof usage)
        usage = (struct usage){0};
    usage_count_cancel(count);
    return usage;
}

void usage_count_cancel(struct usage_count *count)
{
    if (!count->pid)
        return;
    kill(count->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(count->pid, NULL, 0));
    close_fd(&count->result);
    count->pid = 0;
}
