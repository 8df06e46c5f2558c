#include "shell-shim/reads/crew.h"

#include <sched.h>
#include <sys/param.h>

static void note_change(struct crew *crew)
{
    crew->is_hungry = crew->busy + crew->paths.count < crew->size;
    pthread_cond_broadcast(&crew->changed);
}

static void *serve(void *argument)
{
    struct crew *crew = argument;
    struct error err;
    bool healthy = unshare(CLONE_FS) == 0 || fail_errno(&err, "cannot start listing folders");
    pthread_mutex_lock(&crew->lock);
    while (healthy && !crew->failed && (crew->paths.count || crew->busy || !crew->is_closing)) {
        if (!crew->paths.count) {
            pthread_cond_wait(&crew->changed, &crew->lock);
            continue;
        }
        cleanup_free char *path = crew->paths.items[--crew->paths.count];
        crew->busy++;
        pthread_mutex_unlock(&crew->lock);
        healthy = crew->work(crew, path, &err);
        pthread_mutex_lock(&crew->lock);
        crew->busy--;
        note_change(crew);
    }
    if (!healthy && !crew->failed) {
        crew->failed = true;
        crew->err = err;
        note_change(crew);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

void crew_hire(struct crew *crew)
{
    cpu_set_t usable;
    size_t wanted = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
    pthread_mutex_lock(&crew->lock);
    while (crew->size < MIN(wanted, MOST_CREW) &&
           pthread_create(&crew->threads[crew->size], NULL, serve, crew) == 0)
        crew->size++;
    pthread_mutex_unlock(&crew->lock);
}

void crew_give(struct crew *crew, const char *path)
{
    pthread_mutex_lock(&crew->lock);
    vec_push(&crew->paths, copy_string(path));
    note_change(crew);
    pthread_mutex_unlock(&crew->lock);
}

bool crew_finish(struct crew *crew, struct error *err)
{
    pthread_mutex_lock(&crew->lock);
    crew->is_closing = true;
    note_change(crew);
    pthread_mutex_unlock(&crew->lock);
    for (size_t i = 0; i < crew->size; i++)
        pthread_join(crew->threads[i], NULL);
    VEC_EACH (path, &crew->paths)
        free(*path);
    free(crew->paths.items);
    if (crew->failed)
        *err = crew->err;
    return !crew->failed;
}
