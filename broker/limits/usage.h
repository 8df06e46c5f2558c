/* Counts the disk space that a sandbox's writable folders take, and its deleted but open files. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "broker/workspace.h"
#include "shell-shim/plan.h"

enum {
    LEAST_FILE_BYTES = 4096 /* what any file counts as, since inodes run out too */
};

struct usage_subject {
    const struct plan *plan;
    pid_t sandbox; /* its first process on the host */
    const struct workspace *workspace;
    struct timespec began; /* by the clock that stamps files */
};

struct usage {
    int64_t created;       /* bytes, in files that were made since the session began */
    int64_t older;         /* in all the others */
    int64_t older_changed; /* in those of them that have changed since then */
    bool is_whole;         /* or else some could not be looked at */
};

/* A count that is under way, in a process of its own, so that a large tree holds nothing up. */
struct usage_count {
    pid_t pid; /* or 0 */
    int result;
};

bool usage_count_start(struct usage_count *count, const struct usage_subject *subject) MUST_CHECK;
/* Waits, unless `result` is readable. */
struct usage usage_count_finish(struct usage_count *count);
void usage_count_cancel(struct usage_count *count);
