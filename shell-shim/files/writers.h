/* Mentioned files that are still open for writing. Their open was an action, but a write through
 * the descriptor or a mapping can come much later, as after the tests have passed. The clerk adds
 * them and the shim's loop looks at them. */
#pragma once

#include <pthread.h>

#include "shell-shim/files/change.h"
#include "shell-shim/plan.h"

struct writer {
    int64_t action;
    pid_t thread;
};

struct writers {
    const struct plan *plan;
    pthread_mutex_t lock;
    int closings; /* an inotify descriptor, or -1 */
    uint64_t seed;
    size_t new_doubts; /* files added since the last look that only /proc can tell to be closed */
    VEC(struct open_file) files;
};

void writers_init(struct writers *writers, const struct plan *plan);
/* Before `fd`, which `change` has opened, is handed over. */
void writers_add(struct writers *writers, int fd, struct writer writer,
                 const struct change *change);
/* For a file that has just been given a mentioned name. */
void writers_add_if_open(struct writers *writers, const char *path, struct writer writer);

bool writers_exist(struct writers *writers);
/* Keeps those from piling up between looks. */
void writers_settle_doubts(struct writers *writers);
/* Reports each file that was open at the last look, and has changed since. */
void writers_look(struct writers *writers,
                  void (*on_write)(void *context, int64_t action, const char *path), void *context);
