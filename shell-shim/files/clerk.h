/* The thread of the shim that makes the sandbox's changes to files, one at a time, with a command's
 * rights. Letting the caller's own call go on would be unsound: its memory, descriptors and links
 * can change between the check and the kernel's use of them. */
#pragma once

#include <semaphore.h>

#include "shell-shim/files/aliases.h"
#include "shell-shim/files/writers.h"

STAILQ_HEAD(change_queue, change);

/* A link in /proc, which Landlock keeps the clerk from following. */
struct errand {
    pid_t thread; /* for whom */
    int folder;
    const char *name;
    int result; /* a descriptor, or a negated errno */
};

struct clerk {
    const struct plan *plan;
    struct aliases aliases;
    struct writers writers;
    struct timespec began;
    int bell; /* an eventfd that is readable when clerk_take has work */

    pthread_mutex_t lock; /* of the next five */
    pthread_cond_t has_work;
    struct change_queue given, returned;
    struct errand *errand;
    size_t unfinished;

    sem_t may_go_on;
    pthread_mutex_t handing_over;
    struct error *start_error;
};

/* Inside the finished sandbox, while the shim still has its standard streams. */
bool clerk_start(struct clerk *clerk, const struct plan *plan, struct error *err) MUST_CHECK;
/* The clerk frees a change that is done, unless it was an action. Any other is returned. */
void clerk_give(struct clerk *clerk, struct change *change);
/* The next that has been returned, or NULL. One that is done is here before its caller goes on. */
struct change *clerk_take(struct clerk *clerk);
bool clerk_is_idle(struct clerk *clerk);
/* Waits until the clerk has closed its copy of the last descriptor that it handed over, since a
 * file that is open for writing cannot be executed. */
void clerk_await_handover(struct clerk *clerk);
