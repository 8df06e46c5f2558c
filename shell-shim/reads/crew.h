/* Threads that share the listing of a large tree, for which the sandbox's start waits. */
#pragma once

#include <pthread.h>

#include "common/error.h"
#include "common/memory.h"

enum {
    MOST_CREW = 8
};

struct crew {
    /* Runs in a thread whose working directory is its own. */
    bool (*work)(struct crew *crew, const char *path, struct error *err);

    pthread_mutex_t lock; /* also for whatever the work shares */
    pthread_cond_t changed;
    pthread_t threads[MOST_CREW];
    size_t size;
    VEC(char *) paths;
    size_t busy;
    _Atomic bool is_hungry; /* a thread has nothing to do */
    bool is_closing;
    bool failed;
    struct error err;
};

#define CREW_OF(work) ((struct crew){work, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

/* Starts a thread for each processor, as far as it can. `size` then says how many. */
void crew_hire(struct crew *crew);
void crew_give(struct crew *crew, const char *path);
/* Waits for all the work, and gives the first failure. */
bool crew_finish(struct crew *crew, struct error *err) MUST_CHECK;
