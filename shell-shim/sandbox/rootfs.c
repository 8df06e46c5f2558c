#include "shell-shim/sandbox/rootfs.h"

#include <sys/syscall.h>

#include "common/file.h"
#include "common/path.h"
#include "shell-shim/sandbox/mount.h"

enum {
    INERT = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV
};

/* Creates it if it is missing. */
static int open_folder(int parent, const char *name)
{
    return mkdirat(parent, name, 0755) == 0 || errno == EEXIST ? open_without_links(parent, name)
                                                               : -1;
}

/* The folders on the way to a mount. They stay open, since the next mount shares most of them. */
struct trail {
    int root;
    struct span path; /* of the last, with its final slash */
    VEC(int) folders;
};

static void step_back(struct trail *trail)
{
    close(trail->folders.items[--trail->folders.count]);
    do
        trail->path.size--;
    while (trail->path.data[trail->path.size - 1] != '/');
}

static void trail_free(struct trail *trail)
{
    while (trail->folders.count)
        step_back(trail);
    free(trail->folders.items);
}

/* Returns the folder that holds `path`, which stays the trail's, or -1. */
static int trail_lead_to(struct trail *trail, const char *path)
{
    while (trail->folders.count && strncmp(path, trail->path.data, trail->path.size) != 0)
        step_back(trail);
    trail->path.data = path;
    int folder =
        trail->folders.count ? trail->folders.items[trail->folders.count - 1] : trail->root;
    for (const char *name, *end; (end = strchr(name = path + trail->path.size, '/'));) {
        cleanup_arena struct arena arena = {0};
        if ((folder = open_folder(folder, arena_span(&arena, (struct span){name, end - name}))) < 0)
            break;
        vec_push(&trail->folders, folder);
        trail->path.size = end + 1 - path;
    }
    return folder;
}

/* Takes `tree`, which may be the -1 of a failure. */
static bool attach(int tree, int dir, const char *name)
{
    cleanup_fd int owned = tree;
    struct stat status;
    if (owned < 0 || fstat(owned, &status) < 0)
        return false;
    int made =
        S_ISDIR(status.st_mode) ? mkdirat(dir, name, 0755) : mknodat(dir, name, S_IFREG | 0644, 0);
    return (made == 0 || errno == EEXIST) && mount_attach(owned, dir, name);
}

static int copy_host_tree(const struct plan_mount *mount)
{
    if (mount->tree >= 0)
        return mount->tree;
    cleanup_fd int source = open_without_links(AT_FDCWD, mount->source);
    uint64_t attributes = INERT | (mount->kind == MOUNT_WRITE ? 0 : MOUNT_ATTR_RDONLY);
    return source < 0 ? -1 : mount_copy(source, "", attributes);
}

static int new_tmpfs(const char *mode)
{
    return mount_new("tmpfs", (const char *[]){"mode", mode, NULL}, INERT);
}

/* `dir` is the folder that it goes in, or the -1 of a failure. */
static bool add_mount(int dir, const struct plan_mount *mount, struct error *err)
{
    const char *name = path_name(mount->path);
    bool done = dir >= 0;
    switch (mount->kind) {
    case MOUNT_READ:
    case MOUNT_WRITE:
    case MOUNT_SOCKET:
        done = done && attach(copy_host_tree(mount), dir, name);
        break;
    case MOUNT_PRIVATE:
        done = done && attach(new_tmpfs(mount->source), dir, name);
        break;
    case MOUNT_LINK:
        done = done && (symlinkat(mount->source, dir, name) == 0 || errno == EEXIST);
        break;
    case MOUNT_FILE:
        if (done && !file_write(dir, name, O_CREAT | O_EXCL, 0644, span_of(mount->source), err))
            return fail_within(err, "cannot give the sandbox %s", mount->path);
        break;
    case MOUNT_FOLDER:
        if (done)
            mkdirat(dir, name, 0755);
        return true;
    }
    return done || fail_errno(err, "cannot give the sandbox %s", mount->path);
}

static bool add_devices(int root, struct error *err)
{
    static const char *const devices[] = {PLAIN_DEVICES, "/dev/tty"};
    static const char *const links[][2] = {
        {"ptmx", "pts/ptmx"},          {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"},
        {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
    };
    cleanup_fd int dev = open_folder(root, "dev");
    if (dev < 0)
        return fail_errno(err, "cannot give the sandbox /dev");
    /* Read-only keeps their modes and times from being changed; it does not stop writes. */
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        if (!attach(mount_copy(AT_FDCWD, devices[i], MOUNT_ATTR_RDONLY), dev,
                    path_name(devices[i])))
            return fail_errno(err, "cannot give the sandbox %s", devices[i]);
    }
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        if (symlinkat(links[i][1], dev, links[i][0]) < 0)
            return fail_errno(err, "cannot give the sandbox /dev/%s", links[i][0]);
    }
    const char *options[] = {"ptmxmode", "0666", "mode", "0620", NULL};
    return attach(mount_new("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC), dev,
                  "pts") ||
           fail_errno(err, "cannot give the sandbox /dev/pts");
}

/* Root owns these, and so could read them without any capability. */
static bool mask_private_proc_files(int backstage, int proc, struct error *err)
{
    cleanup_dir DIR *listing = fdopendir(openat(proc, ".", O_RDONLY | O_CLOEXEC));
    if (!listing)
        return fail_errno(err, "cannot list /proc");
    for (const struct dirent *entry; (entry = next_entry(listing));) {
        struct stat status;
        if (entry->d_type == DT_REG &&
            (fstatat(proc, entry->d_name, &status, 0) < 0 ||
             (status.st_mode & (S_IRUSR | S_IROTH)) == S_IRUSR) &&
            !guards_mask(backstage, proc, entry->d_name, false))
            return fail_errno(err, "cannot hide /proc/%s", entry->d_name);
    }
    return !errno || fail_errno(err, "cannot list /proc");
}

/* Read-only, so that no process can write another's memory, nor root the kernel's settings. It
 * waits in the old root, since the guards' mirror is to have none. */
static bool make_proc(struct rootfs *rootfs, bool as_root, struct error *err)
{
    int proc = rootfs->proc = mount_new_proc(MOUNT_ATTR_RDONLY);
    if (proc >= 0 && mount_attach(proc, AT_FDCWD, "/proc"))
        return !as_root || mask_private_proc_files(rootfs->backstage, proc, err);

    error_set_errno(err, "cannot mount a fresh /proc");
    if (err->code == EPERM)
        error_append(
            err,
            "\nParts of /proc are masked here, as in a container. Start the container "
            "with `--security-opt systempaths=unconfined` (Docker), `--security-opt "
            "unmask=ALL` (Podman) or `procMount: Unmasked` with `hostUsers: false` (Kubernetes).");
    return false;
}

static bool switch_root(int root, struct error *err)
{
    if (fchdir(root) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
        umount2(".", MNT_DETACH) == 0 && chdir("/") == 0)
        return true;
    error_set_errno(err, "cannot switch to the sandbox's root");
    if (err->code == EINVAL)
        error_append(err, "\nLinux cannot do that from an initramfs. Leave it with switch_root.");
    return false;
}

static bool add_mounts(int root, const struct plan *plan, struct error *err)
{
    CLEANUP(trail_free) struct trail trail = {root, SPAN("/")};
    VEC_EACH (mount, &plan->mounts) {
        if (!add_mount(trail_lead_to(&trail, mount->path), mount, err))
            return false;
    }
    return true;
}

static bool make_read_only(int tree, struct error *err)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    return mount_setattr(tree, "", AT_EMPTY_PATH, &read_only, sizeof read_only) == 0 ||
           fail_errno(err, "cannot make the sandbox's root read-only");
}

/* The guest makes private folders of its own, so those here only lead to what is below them. */
static int add_view(int root, const struct plan *plan, struct error *err)
{
    cleanup_fd int view = -1;
    if (!attach(new_tmpfs("0755"), root, path_name(VIEW_FOLDER)) ||
        (view = open_without_links(root, VIEW_FOLDER)) < 0) {
        error_set_errno(err, "cannot create the sandbox's root");
        return -1;
    }
    if (!add_mounts(view, plan, err) || !make_read_only(view, err))
        return -1;
    VEC_EACH (mount, &plan->mounts) {
        cleanup_fd int folder =
            mount->kind == MOUNT_PRIVATE ? open_without_links(view, mount->path) : -1;
        if (folder >= 0 && !make_read_only(folder, err))
            return -1;
    }
    return take_fd(&view);
}

bool rootfs_begin(struct rootfs *rootfs, bool as_root, struct error *err)
{
    /* Mounted over the old root, which absolute paths go on seeing until the switch. */
    int root = rootfs->root = new_tmpfs("0755");
    if (root < 0 || !mount_attach(root, AT_FDCWD, "/"))
        return fail_errno(err, "cannot create the sandbox's root");
    /* The folder that /proc will cover makes a place that only this descriptor reaches. */
    if ((rootfs->backstage = open_folder(root, "proc")) < 0)
        return fail_errno(err, "cannot give the sandbox /proc");
    return guards_make_masks(rootfs->backstage, err) && add_devices(root, err) &&
           make_proc(rootfs, as_root, err);
}

bool rootfs_enter(struct rootfs *rootfs, const struct plan *plan, const struct plan *around,
                  struct guards *guards, struct error *err)
{
    int root = rootfs->root;
    cleanup_fd int proc = take_fd(&rootfs->proc);
    if (!add_mounts(root, around ?: plan, err))
        return false;
    int guarded = around ? add_view(root, plan, err) : root;
    return guarded >= 0 && guards_prepare(guards, plan, guarded, rootfs->backstage, err) &&
           make_read_only(root, err) &&
           (mount_attach(proc, root, "proc") || fail_errno(err, "cannot give the sandbox /proc")) &&
           guards_apply(guards, err) && switch_root(root, err);
}
