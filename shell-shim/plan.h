/* What the shim is to build and run. The broker makes the plan; the shim adds /dev and /proc. */
#pragma once

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "common/memory.h"
#include "common/messages/ceilings.h"
#include "common/messages/file_rules.h"

/* The host's devices that the shim shows, besides /dev/tty. None holds any state. */
#define PLAIN_DEVICES "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"

/* Where the shim puts each enum trust_file. */
#define TRUST_FOLDER "/run/weir"
#define TRUST_AUTHORITY_PATH TRUST_FOLDER "/ca.pem"
#define TRUST_BUNDLE_PATH TRUST_FOLDER "/ca-bundle.pem"
#define TRUST_JAVA_PATH TRUST_FOLDER "/cacerts.jks"

enum mount_kind {
    MOUNT_READ,    /* the host's `source`, read-only */
    MOUNT_WRITE,   /* the host's `source` */
    MOUNT_SOCKET,  /* the host's socket `source`, which may be connected to */
    MOUNT_PRIVATE, /* an empty file system of the session's own, whose mode in octal is `source` */
    MOUNT_LINK,    /* a symbolic link whose text is `source` */
    MOUNT_FILE,    /* a file whose contents are `source` */
    MOUNT_FOLDER,  /* a folder that should exist, if that is possible */
};

struct plan_mount {
    enum mount_kind kind;
    const char *path; /* has no link in it */
    const char *source;
    int tree; /* a detached mount to use in place of `source`, or -1 */
};

/* Guards protect entries inside the host's folders. They create nothing there. Each is put back if
 * the host replaces its entry during the session, and applies to an entry that appears then.
 * The kinds go from the weakest to the strongest. Covers protect nothing, so the session goes on if
 * one cannot be put back. */
enum guard_kind {
    GUARD_COVER_TEXT, /* a file or link, covered by a file whose contents are `target` */
    GUARD_COVER_LINK, /* the same, by a symbolic link to `target` */
    GUARD_PIN,        /* cannot be renamed or removed */
    GUARD_READ_ONLY,  /* nor changed */
    GUARD_REDIRECT,   /* a file, covered by a symbolic link to `target` */
    GUARD_HIDE,       /* cannot be read either */
    GUARD_ABSENT,     /* must not appear: if it does, it is set aside and the session ends */
};

struct plan_guard {
    enum guard_kind kind;
    const char *path; /* has no link before its last component */
    const char *target;
};

struct identity {
    uid_t uid;
    gid_t gid;
};

static inline struct identity own_identity(void)
{
    return (struct identity){geteuid(), getegid()};
}

/* Open files of the sandbox's cgroup (limits/cgroup.h). All zeroes if it has none. */
struct cgroup_files {
    int members;
    int memory_events;
    int process_events;
    int64_t memory; /* its limit, or 0 */
};

/* A new member must be added to plan_wire.c, or the shim will not have it. */
struct plan {
    VEC(struct plan_mount) mounts; /* parents first */
    VEC(struct plan_guard) guards; /* by folder, parents first */
    /* The host's folders and files that another sandbox of this session writes. Resolved. */
    VEC(const char *) written_elsewhere;
    string_vec granted_to_read; /* `files.read`, resolved */
    VEC(int) routed_ports;      /* of the sandbox's loopback, which lead to the gateway */
    struct file_rules file_rules;
    struct ceilings ceilings;
    struct cgroup_files cgroup;
    cpu_set_t processors; /* the only ones to run on, or none for any */
    /* Under --review, a read-only mount of the real workspace, or 0. The overlay tells nobody of
     * what the host adds there, so reads must watch it too. */
    int real_workspace;
    bool has_trust_files;
    const struct identity *user; /* whom the caller appears as, or NULL for itself */
    const char *cwd;
    char *const *argv; /* or NULL: the sandbox then lasts until a signal that would end a command */
    int (*built_in)(char *const *argv); /* if set, it is the command, and nothing is executed */
    bool takes_runs;                    /* the broker may ask for more commands, and for files */
    char *const *env;
    sigset_t blocked_signals; /* these two as Weir itself was given them */
    struct rlimit open_files;
    unsigned terminal_fds;    /* bit N is set if descriptor N is to be the sandbox's terminal */
    bool start_in_background; /* of that terminal, until the broker continues it */
    bool is_emulated;         /* and so many times slower */
    int exec_lock;            /* the microVM's map of passes (exec/token.h), or 0 */
    int exit_notes;           /* and its map of those */
};

/* The addresses of its descriptors, but for the mounts' trees. */
#define PLAN_DESCRIPTORS(plan)                                                                 \
    &(plan)->exec_lock, &(plan)->exit_notes, &(plan)->real_workspace, &(plan)->cgroup.members, \
        &(plan)->cgroup.memory_events, &(plan)->cgroup.process_events

/* Frees its arrays and closes its mounts' trees. It only borrows all else, the file rules too. */
void plan_free(struct plan *plan);

/* The mount that `path` lies in, or NULL. Of two at one place, the later counts. */
const struct plan_mount *plan_mount_of(const struct plan *plan, const char *path);

/* The outermost of `written_elsewhere` around `path`, or NULL. */
const char *plan_written_elsewhere(const struct plan *plan, const char *path);

/* Whether `path` lies in a read-only mount, or is a link in the read-only root, and no folder which
 * a sandbox writes contains it. */
bool plan_is_installed(const struct plan *plan, const char *path);
/* Whether the entry at `path` is beyond the sandbox's power to rename or replace. */
bool plan_is_fixed(const struct plan *plan, const char *path);

static inline bool mount_is_host(const struct plan_mount *mount)
{
    return mount && mount->kind <= MOUNT_SOCKET;
}

static inline bool mount_is_writable(const struct plan_mount *mount)
{
    return mount && (mount->kind == MOUNT_WRITE || mount->kind == MOUNT_PRIVATE);
}
