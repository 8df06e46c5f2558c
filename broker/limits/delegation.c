#include "broker/limits/delegation.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "common/file.h"
#include "common/path.h"
#include "shell-shim/limits/cgroup.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
/* A cgroup with processes cannot hand controllers down, so Weir's own move to this child. */
#define OWN_LEAF "weir"
#define SESSION_PREFIX "sandbox-"

/* "" if it cannot be read. */
static const char *read_in(const char *folder, const char *name, struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    return file_read(AT_FDCWD, path_absolute(arena, folder, name), 1 << 20, &text, &ignored)
               ? arena_span(arena, buffer_span(&text))
               : "";
}

static const char *own_cgroup(struct arena *arena)
{
    struct statfs mounted;
    if (statfs(CGROUP_ROOT, &mounted) < 0 || mounted.f_type != CGROUP2_SUPER_MAGIC)
        return NULL;
    struct span rest = span_of(read_in("/proc/self", "cgroup", arena));
    for (struct span line; span_cut(&rest, '\n', &line);) {
        if (span_skip(&line, "0::/") && !span_skip(&line, "..")) /* or it is not mounted here */
            return line.size ? arena_printf(arena, CGROUP_ROOT "/%.*s", SPAN_ARG(line))
                             : CGROUP_ROOT;
    }
    return NULL;
}

/* Being writable is not enough: root can write them all, and a user those of their systemd. */
static bool is_delegated(const char *cgroup, struct arena *arena)
{
    struct stat own, parent;
    if (access(cgroup, W_OK) < 0 ||
        access(path_absolute(arena, cgroup, "cgroup.subtree_control"), W_OK) < 0 ||
        !*read_in(cgroup, "cgroup.type", arena)) /* which the machine's root lacks */
        return false;
    return string_equal(cgroup, CGROUP_ROOT) /* of a container */ ||
           getxattr(cgroup, "user.delegate", NULL, 0) > 0 ||
           getxattr(cgroup, "trusted.delegate", NULL, 0) > 0 ||
           (stat(cgroup, &own) == 0 && stat(path_parent(arena, cgroup), &parent) == 0 &&
            own.st_uid == geteuid() && parent.st_uid != own.st_uid);
}

static bool holds_only_weir(const char *cgroup, struct arena *arena)
{
    struct stat weir, program;
    if (stat("/proc/self/exe", &weir) < 0)
        return false;
    struct span rest = span_of(read_in(cgroup, "cgroup.procs", arena));
    for (struct span pid; span_cut(&rest, '\n', &pid);) {
        if (stat(arena_printf(arena, "/proc/%.*s/exe", SPAN_ARG(pid)), &program) < 0 ||
            !same_file(&weir, &program))
            return false;
    }
    return true;
}

const char *delegation_find(struct arena *arena)
{
    const char *cgroup = own_cgroup(arena);
    if (cgroup && string_equal(path_name(cgroup), OWN_LEAF) && !is_delegated(cgroup, arena))
        cgroup = path_parent(arena, cgroup);
    if (!cgroup || !is_delegated(cgroup, arena))
        return NULL;
    const char *controllers = read_in(cgroup, "cgroup.controllers", arena);
    return strstr(controllers, "memory") && strstr(controllers, "pids") &&
                   holds_only_weir(cgroup, arena)
               ? cgroup
               : NULL;
}

static bool hand_controllers_down(const char *cgroup, int folder, struct arena *arena,
                                  struct error *err)
{
    struct span rest = span_of(read_in(cgroup, "cgroup.procs", arena));
    if (rest.size && mkdirat(folder, OWN_LEAF, 0755) < 0 && errno != EEXIST)
        return fail_errno(err, "cannot make the cgroup " OWN_LEAF);
    for (struct span pid; span_cut(&rest, '\n', &pid);) {
        if (!file_write(folder, OWN_LEAF "/cgroup.procs", 0, 0, pid, err) && err->code != ESRCH)
            return false;
    }
    return file_write(folder, "cgroup.subtree_control", 0, 0, SPAN(CGROUP_CONTROLLERS), err);
}

/* Those of sessions that were killed. */
static void remove_abandoned(const char *cgroup)
{
    cleanup_dir DIR *listing = opendir(cgroup);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        cleanup_fd int unused = starts_with(entry->d_name, SESSION_PREFIX)
                                    ? open_locked(dirfd(listing), entry->d_name, LOCK_EX | LOCK_NB)
                                    : -1;
        if (unused >= 0)
            unlinkat(dirfd(listing), entry->d_name, AT_REMOVEDIR);
    }
}

static bool make_cgroup(struct delegation *delegation, const char *parent, struct arena *arena,
                        struct error *err)
{
    cleanup_fd int folder = open_locked(AT_FDCWD, parent, LOCK_EX);
    if (folder < 0)
        return fail_errno(err, "cannot open it");
    if (!hand_controllers_down(parent, folder, arena, err))
        return false;
    remove_abandoned(parent);
    char *path = arena_printf(arena, "%s/" SESSION_PREFIX "XXXXXX", parent);
    if (!mkdtemp(path))
        return fail_errno(err, "cannot make a cgroup in it");
    *delegation = (struct delegation){path, open_locked(AT_FDCWD, path, LOCK_EX)};
    return true;
}

bool delegation_begin(struct delegation *delegation, struct plan *plan, struct arena *arena,
                      struct error *err)
{
    const struct ceilings *ceilings = &plan->ceilings;
    const char *parent = delegation_is_wanted(ceilings) ? delegation_find(arena) : NULL;
    return !parent ||
           (make_cgroup(delegation, parent, arena, err) &&
            cgroup_open(&plan->cgroup, delegation->folder, ceilings->most[CEILING_MEMORY],
                        ceilings->most[CEILING_PROCESSES], err)) ||
           fail_within(err, "cannot enforce \"limits\" in the delegated cgroup %s", parent);
}

void delegation_end(struct delegation *delegation, struct plan *plan)
{
    if (!delegation->path)
        return;
    cgroup_close(&plan->cgroup);
    rmdir(delegation->path);
    close_fd(&delegation->folder);
}
