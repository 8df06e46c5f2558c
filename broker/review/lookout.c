#include "broker/review/lookout.h"

#include <signal.h>
#include <sys/inotify.h>

#include "common/file.h"
#include "common/path.h"
#include "shell-shim/sandbox/mount.h"

struct expected {
    const char *mount; /* the layer's */
    const char *top;   /* a way to the real folder under that */
    const char *path;  /* by that way */
};

void lookout_plan(struct lookout *lookout, const struct review *review,
                  const struct overlay *overlay, const struct plan *plan)
{
    VEC_EACH (guard, &plan->guards) {
        for (size_t i = 0; guard->kind == GUARD_HIDE && i < overlay->count; i++) {
            const char *mount = review->layers.items[i].real;
            const char *rest = path_below(guard->path, mount);
            if (!rest || lstat(guard->path, &(struct stat){0}) == 0)
                continue;
            const char *top =
                arena_printf(&lookout->arena, "/proc/self/fd/%d", overlay->layers[i].real);
            const char *path = arena_printf(&lookout->arena, "%s/%s", top, rest);
            vec_push(&lookout->expected, (struct expected){mount, top, path});
        }
    }
}

/* Each folder on the way that exists, from the top. */
static bool watch_way_to(int watcher, const struct expected *expected)
{
    cleanup_free char *way = copy_string(expected->path);
    for (char *slash = way + strlen(expected->top); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (inotify_add_watch(watcher, way, IN_CREATE | IN_MOVED_TO | IN_ONLYDIR) < 0)
            return errno == ENOENT || errno == ENOTDIR;
        *slash = '/';
    }
    return true;
}

/* A remount has the overlay forget that the name was absent, or the guard could find nothing there
 * now, and the agent the file later. */
static bool look(const struct lookout *lookout, struct error *err)
{
    VEC_EACH (expected, &lookout->expected) {
        if (!watch_way_to(event_get_fd(lookout->appeared), expected))
            return fail_errno(err,
                              "cannot watch for the files of files.hide in %s; raise "
                              "fs.inotify.max_user_watches",
                              expected->mount);
        if (lstat(expected->path, &(struct stat){0}) < 0)
            continue;
        if (mount(NULL, expected->mount, NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV, NULL) < 0 ||
            kill(lookout->keeper, SIGIO) < 0)
            return fail_errno(err, "cannot hide a file that has appeared in %s", expected->mount);
    }
    return true;
}

static void on_appeared(int watcher, short what, void *argument)
{
    (void)what;
    struct lookout *lookout = argument;
    char events[4096];
    while (read(watcher, events, sizeof events) > 0)
        continue;
    struct error err;
    if (look(lookout, &err))
        return;
    report("%s", err.message);
    kill(lookout->keeper, SIGKILL);
}

bool lookout_start(struct lookout *lookout, struct event_base *base, pid_t keeper,
                   struct error *err)
{
    if (!lookout->expected.count)
        return true;
    lookout->keeper = keeper;
    lookout->appeared =
        watch_fd(base, inotify_init1(IN_NONBLOCK | IN_CLOEXEC), on_appeared, lookout, err);
    return lookout->appeared ? look(lookout, err)
                             : fail_within(err, "cannot watch for the files of files.hide");
}

void lookout_stop(struct lookout *lookout)
{
    unwatch(&lookout->appeared);
    free(lookout->expected.items);
    arena_free(&lookout->arena);
    *lookout = (struct lookout){0};
}
