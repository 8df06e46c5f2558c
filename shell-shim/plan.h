/* What the shim is to build and run. The broker makes the plan; the shim adds /dev and /proc. */
#pragma once

#include "common/memory.h"

enum mount_kind {
    MOUNT_READ,    /* the host's `source`, read-only */
    MOUNT_WRITE,   /* the host's `source` */
    MOUNT_SOCKET,  /* the host's socket `source`, which may be connected to */
    MOUNT_PRIVATE, /* an empty file system of the session's own */
    MOUNT_LINK,    /* a symbolic link whose text is `source` */
    MOUNT_FILE,    /* a file whose contents are `source` */
    MOUNT_FOLDER,  /* a folder that should exist; made last, and only if that is possible */
};

struct plan_mount {
    enum mount_kind kind;
    const char *path; /* has no link in it */
    const char *source;
    int tree; /* a detached mount to use in place of `source`, or -1 */
};

/* Guards protect entries inside the host's folders. They create nothing there. Each is put back if
 * the host replaces its entry during the session, and applies to an entry that appears then. */
enum guard_kind {
    GUARD_PIN,       /* cannot be renamed or removed */
    GUARD_READ_ONLY, /* nor changed */
    GUARD_HIDE,      /* nor read */
    GUARD_REDIRECT,  /* a file, hidden behind a symbolic link to `target` */
    GUARD_ABSENT,    /* must not appear: if it does, it is set aside and the session ends */
};

struct plan_guard {
    enum guard_kind kind;
    const char *path; /* has no link before its last component */
    const char *target;
};

struct plan {
    VEC(struct plan_mount) mounts; /* parents first */
    VEC(struct plan_guard) guards; /* parents first */
    const char *cwd;
    char *const *argv;
    char *const *env;
    unsigned terminal_fds;    /* bit N is set if descriptor N is to be the sandbox's terminal */
    bool start_in_background; /* of that terminal, until the broker continues it */
};

/* The mount that `path` lies in, or NULL. */
const struct plan_mount *plan_mount_of(const struct plan *plan, const char *path);
