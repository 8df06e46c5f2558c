#include "shell-shim/sandbox/landlock.h"

#include <linux/landlock.h>
#include <sys/syscall.h>

#include "common/fault.h"
#include "common/file.h"

/* Newer than the oldest supported headers. */
enum {
    ACCESS_TRUNCATE = 1 << 14,
    ACCESS_RESOLVE_UNIX = 1 << 16,
    SCOPE_ABSTRACT_UNIX_SOCKET = 1 << 0,
    SCOPE_SIGNAL = 1 << 1,
};

struct ruleset_attributes {
    uint64_t handled_access_fs;
    uint64_t handled_access_net;
    uint64_t scoped;
};

/* The versions that brought each feature. */
enum {
    VERSION_REFER = 2,
    VERSION_TRUNCATE = 3,
    VERSION_SCOPES = 6,
    VERSION_RESOLVE_UNIX = 9,
};

enum {
    READ_FILE = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
    WRITE_FILE = LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE,
    MAKE_DEVICE = LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK,
    ALL_OF_VERSION_REFER = 2 * LANDLOCK_ACCESS_FS_REFER - 1,
    WRITE_FOLDER = (ALL_OF_VERSION_REFER & ~MAKE_DEVICE) | ACCESS_TRUNCATE,
};

struct ruleset {
    int fd;
    uint64_t handled;
};

int landlock_version(void)
{
    /* Before VERSION_REFER, any ruleset forbids moving files between folders. */
    int version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 0 && is_fault(errno))
        return -1;
    return version >= VERSION_REFER ? version : 0;
}

bool landlock_covers_unix_sockets(int version)
{
    return version >= VERSION_RESOLVE_UNIX;
}

static bool allow_fd(const struct ruleset *ruleset, int fd, uint64_t access)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    if (!S_ISDIR(status.st_mode))
        access &= READ_FILE | WRITE_FILE | ACCESS_RESOLVE_UNIX;
    struct landlock_path_beneath_attr rule = {access & ruleset->handled, fd};
    return !rule.allowed_access ||
           syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

static bool allow(const struct ruleset *ruleset, const char *path, uint64_t access,
                  struct error *err)
{
    cleanup_fd int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == EACCES))
        return true; /* it is inside a hidden folder */
    return (fd >= 0 && allow_fd(ruleset, fd, access)) ||
           fail_errno(err, "cannot add a Landlock rule for %s", path);
}

/* So that /dev/stdin and /dev/stdout open, in the mode that the host's file was given in. */
static bool allow_standard_stream(const struct ruleset *ruleset, int fd, struct error *err)
{
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    uint64_t access =
        (mode != O_WRONLY ? LANDLOCK_ACCESS_FS_READ_FILE : 0) | (mode != O_RDONLY ? WRITE_FILE : 0);
    /* EBADFD is the answer for pipes and sockets, which Landlock leaves alone. */
    return allow_fd(ruleset, fd, access) || errno == EBADFD ||
           fail_errno(err, "cannot add a Landlock rule for descriptor %d", fd);
}

static bool add_rules(const struct ruleset *ruleset, const struct plan *plan, struct error *err)
{
    if (!allow(ruleset, "/", READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR, err) ||
        !allow(ruleset, "/dev", WRITE_FILE, err))
        return false;
    VEC_EACH (mount, &plan->mounts) {
        if (mount_is_writable(mount) && !allow(ruleset, mount->path, WRITE_FOLDER, err))
            return false;
        if (mount->kind == MOUNT_SOCKET && !allow(ruleset, mount->path, ACCESS_RESOLVE_UNIX, err))
            return false;
    }
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (!allow_standard_stream(ruleset, fd, err))
            return false;
    }
    return true;
}

bool landlock_confine(const struct plan *plan, int version, struct error *err)
{
    if (version <= 0)
        return version == 0 || fail(err, "cannot ask the kernel about Landlock");
    struct ruleset_attributes attributes = {
        .handled_access_fs = ALL_OF_VERSION_REFER |
                             (version >= VERSION_TRUNCATE ? ACCESS_TRUNCATE : 0) |
                             (version >= VERSION_RESOLVE_UNIX ? ACCESS_RESOLVE_UNIX : 0),
        .scoped = version >= VERSION_SCOPES ? SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL : 0,
    };
    cleanup_fd int fd = syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (fd < 0)
        return fail_errno(err, "cannot create a Landlock ruleset");
    if (!add_rules(&(struct ruleset){fd, attributes.handled_access_fs}, plan, err))
        return false;
    return syscall(SYS_landlock_restrict_self, fd, 0) == 0 ||
           fail_errno(err, "cannot enter the Landlock ruleset");
}
