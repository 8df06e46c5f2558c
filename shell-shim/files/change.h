/* A system call that would change files, copied out of its caller. The shim's loop and the clerk
 * pass it between them, and only one has it at a time. */
#pragma once

#include <sys/queue.h>

#include "common/messages/file_rules.h"
#include "shell-shim/process/notify.h"

enum change_kind {
    CHANGE_OPEN,
    CHANGE_TRUNCATE,
    CHANGE_MODE,
    CHANGE_NODE,
    CHANGE_SYMLINK,
    CHANGE_LINK,
    CHANGE_RENAME,
    CHANGE_REMOVE,
};

struct operand {
    int base;         /* where a relative path starts, or -1 */
    const char *path; /* NULL for the file `base` itself */
};

/* Sets `base` from the thread's descriptor `fd`, or AT_FDCWD. Returns an errno. */
int operand_take_base(pid_t thread, int fd, struct operand *operand);

/* An action that the change amounts to. */
struct need {
    enum file_access access;
    const char *path;
    int64_t action; /* once it is allowed */
    int pass;       /* the latest that found it */
};

enum change_state {
    CHANGE_DONE,    /* its caller has been answered */
    CHANGE_ASKING,  /* some of its needs have not been allowed */
    CHANGE_BLOCKED, /* the call would wait, as for the reader of a named pipe */
};

struct change {
    STAILQ_ENTRY(change) link;
    struct arena arena;
    struct call call;
    enum change_kind kind;
    struct operand source; /* of a link or rename */
    struct operand target;
    const char *text; /* of a symbolic link */
    int flags;
    mode_t mode;
    int64_t number;         /* a length, or a device */
    bool is_left_to_caller; /* a rename that the clerk only prepares */

    /* Each pass of the clerk finds the files anew, since they can move during a wait. */
    int pass;
    enum change_state state;
    int failure;              /* an errno, or 0 */
    VEC(struct need *) needs; /* of all passes, in the order in which they are asked */
    void *needs_by_path;
    size_t allowed; /* how many of them, from the first */

    int64_t caller; /* the action that it descends from */
    int64_t run;
    int64_t ticket;        /* of the verdict that it awaits, or 0 */
    int64_t first_ticket;  /* of those that the latest pass has led to */
    const char *from, *to; /* what that pass found a link or rename to be of, or NULL */
    int askings;
    bool is_held;
    bool is_interrupted;
    int64_t due; /* when to look at it again, in steady milliseconds, or 0 */
};

/* Whether the filter hands this call over to be judged, if rules name the access that it makes. */
bool changes_is_notified(const struct file_rules *rules, int number, const uint64_t args[6]);

/* For such a call. Sets `failure` if its arguments cannot be taken. */
struct change *change_from_call(const struct call *call);
void change_need(struct change *change, enum file_access access, const char *path);
/* Lets go of the caller's files. */
void change_close(struct change *change);
void change_free(struct change *change);
