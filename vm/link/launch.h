/* What the host tells a guest that is ready: all that makes it this session's. */
#pragma once

#include "common/messages/protocol.h"
#include "shell-shim/plan.h"

enum {
    SEED_BYTES = 32
};

struct launch {
    struct plan plan; /* as the host has it, without trees or the guards that the host enforces */
    struct {
        struct identity user;
        bool has_more_groups;
        mode_t umask;
        uint64_t ignored_signals; /* bit N - 1 for signal N */
        struct rlimit stack;
        char host_name[65];
        unsigned null_fds;       /* bit N is set if descriptor N is /dev/null */
        bool errors_join_output; /* descriptors 1 and 2 are one file, and so one stream */
        off_t input_offset;      /* of descriptor 0 if it is a file, or else -1 */
        int64_t time;            /* in microseconds since 1970 */
        unsigned char seed[SEED_BYTES];
    } host;
};

/* Fills in what the calling process would hand down to a child. */
void launch_describe_caller(struct launch *launch, const struct plan *plan);
/* In the guest: ignores those that the caller did. */
void launch_ignore_signals(const struct launch *launch);
void launch_put(struct buffer *out, const struct launch *launch);
/* The result lies in `arena`, but for the plan's vectors. Returns false if it is malformed. */
bool launch_read(struct reader *payload, struct launch *launch, struct arena *arena);

/* Whether the standard descriptor `fd` has a stream of its own. */
static inline bool launch_has_stream(const struct launch *launch, int fd)
{
    return !((launch->plan.terminal_fds | launch->host.null_fds) & 1U << fd) &&
           !(fd == STDERR_FILENO && launch->host.errors_join_output);
}
