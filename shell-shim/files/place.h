/* What a path means to another thread, held by descriptors so that it cannot come to mean
 * something else. The kernel follows no link here, since /proc/self would lead to the shim. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "shell-shim/files/change.h"

struct walker {
    pid_t thread;
    struct arena *arena;
    /* Opens, with O_PATH, what a link such as /proc/PID/fd/N leads to. Sets errno. */
    int (*follow_in_proc)(void *context, int folder, const char *name);
    void *context;
    int links; /* followed so far */
};

/* An entry in a folder, or else a file that was reached through a descriptor. */
struct place {
    int folder;       /* or -1 */
    const char *name; /* in that */
    int file;         /* or -1; see place_pin */
    bool has_slash;   /* after its name */
    int missing;      /* why nothing is there, as an errno, or 0 */
    struct statx status;
    const char *as_written; /* the path from the root, if it leads through a link; or NULL */
};

#define NO_PLACE ((struct place){.folder = -1, .file = -1})

enum last_link {
    LINK_IS_ENTRY,          /* the call acts on the entry, whatever it is */
    LINK_FOLLOWED_BY_SLASH, /* as with O_NOFOLLOW */
    LINK_FOLLOWED,
};

/* These return an errno. `place` starts as NO_PLACE. */
int place_find(struct walker *walker, struct operand operand, enum last_link last,
               struct place *place);
/* Sets `file`, and `status` from that, for a call that acts on a file that exists. */
int place_pin(struct place *place);
void place_close(struct place *place);

/* Its resolved path; "" for a file that has lost the name that it was opened by; or NULL with
 * errno. */
const char *place_path(const struct place *place, struct arena *arena);
/* Its name as a call should be given it, from `folder`. */
const char *place_spelling(const struct place *place, struct arena *arena);
/* Whether that is "/", "." or "..", which no call can make, move or remove. */
bool place_is_fixed(const struct place *place);

static inline bool place_is(const struct place *place, mode_t type)
{
    return !place->missing && (place->status.stx_mode & S_IFMT) == type;
}

/* Of an entry itself, or of `folder` if `name` is "". Returns an errno. */
int entry_status(int folder, const char *name, struct statx *status);
uint64_t mount_of(int fd);
bool same_inode(const struct statx *a, const struct statx *b);
bool is_in_proc(int fd);
/* A walker's `follow_in_proc`, for a thread with the shim's capabilities. A process may always
 * follow its own links. Another's are followed without those capabilities, and the shim's never. */
int proc_follow_link(pid_t thread, int folder, const char *name);

/* The path of the file of one of this process's descriptors, or NULL with errno. */
const char *own_fd_name(int fd, struct arena *arena);
