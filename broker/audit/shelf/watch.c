#include "broker/audit/shelf/watch.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/path.h"

/* A commit shows only once SQLite has updated its shared memory, which raises no event. So each
 * write earns several looks, at pauses that double. Times are in milliseconds. */
enum {
    LOOKS = 8,
    FIRST_PAUSE = 20,   /* it also lets a quick command end, and so show as one row */
    SEARCH_PAUSE = 500, /* for what cannot be watched, or does not exist yet */
    IDLE_PAUSE = 10000, /* in case a watched folder has been replaced */
};

struct shelf_watch watch_start(struct shelf *shelf)
{
    return (struct shelf_watch){shelf, inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
}

void watch_stop(struct shelf_watch *watch)
{
    close_fd(&watch->inotify);
    free(watch->histories.items);
}

/* Not by the change time, which a reader moves too. */
static bool find_version(const char *path, int64_t version[3])
{
    struct stat status = {0};
    bool exists = stat(path, &status) == 0;
    version[0] = status.st_size ? (int64_t)status.st_ino : 0;
    version[1] = status.st_size;
    version[2] = status.st_size ? microseconds_of(status.st_mtim) : 0;
    return exists;
}

static void check(const struct shelf_watch *watch, struct watched *history)
{
    struct watched now = {.looks = LOOKS};
    cleanup_arena struct arena arena = {0};
    const char *named = watch->shelf->histories.items[history - watch->histories.items]->path;
    cleanup_free char *real = realpath(named, NULL); /* the log lies beside that */
    const char *path = real ?: named;
    bool exists = find_version(path, now.version);
    find_version(arena_printf(&arena, "%s-wal", path), now.version + 3);
    if (memcmp(now.version, history->version, sizeof now.version) == 0) {
        history->looks -= history->looks > 0;
        return;
    }
    now.has_watch =
        exists && inotify_add_watch(watch->inotify, path_parent(&arena, path),
                                    IN_MODIFY | IN_MOVE | IN_DELETE | IN_MOVE_SELF) >= 0;
    *history = now;
}

static int pause_for(const struct shelf_watch *watch, bool is_polling)
{
    const struct shelf *shelf = watch->shelf;
    if (watch->histories.count < shelf->histories.count)
        return 0;
    int pause =
        is_polling || shelf->is_several || !shelf->histories.count ? SEARCH_PAUSE : IDLE_PAUSE;
    VEC_EACH (history, &watch->histories) {
        if (history->looks > 1)
            pause = MIN(pause, FIRST_PAUSE << (LOOKS - history->looks));
        if (!history->has_watch)
            pause = MIN(pause, SEARCH_PAUSE);
    }
    return pause;
}

bool watch_wait(struct shelf_watch *watch, int output, bool is_polling, struct error *err)
{
    struct pollfd sources[] = {{output}, {watch->inotify, POLLIN}};
    if (poll(sources, COUNT_OF(sources), pause_for(watch, is_polling)) > 0) {
        poll(NULL, 0, FIRST_PAUSE);
        char events[1 << 16];
        while (read(watch->inotify, events, sizeof events) > (ssize_t)sizeof events / 2) {
        }
    }
    if (steady_milliseconds() - watch->scanned >= SEARCH_PAUSE) {
        watch->scanned = steady_milliseconds();
        if (!shelf_scan(watch->shelf, err))
            return false;
    }
    while (watch->histories.count < watch->shelf->histories.count)
        vec_push(&watch->histories, (struct watched){0});
    VEC_EACH (history, &watch->histories)
        check(watch, history);
    return true;
}

bool watch_is_stirring(const struct shelf_watch *watch, size_t history)
{
    return watch->histories.items[history].looks;
}
