#include "shell-shim/reads/arrivals.h"

#include <stdio.h>

#include "common/path.h"

struct round {
    struct arrivals *arrivals;
    struct targets *targets;
    struct arena arena;
    string_vec to_scan;
    bool folders_moved;
    bool overflowed;
    /* A missed file that has been renamed, until the event with its new name. */
    const char *leaving;
    uint32_t cookie;
    bool healthy;
    struct error *err;
};

static struct arrival *find(const struct arrivals *arrivals, const struct inotify_event *event)
{
    for (size_t i = arrivals->all.count; i-- > 0;) {
        struct arrival *arrival = &arrivals->all.items[i];
        if (arrival->folder == event->wd && string_equal(path_name(arrival->path), event->name))
            return arrival;
    }
    return NULL;
}

static void on_open(struct round *round, struct arrival *arrival)
{
    if (!arrival->awaits_maker)
        tally_add(round->targets->tally, arrival->path);
    arrival->awaits_maker = false;
}

/* `path` is where it went, or NULL. */
static void settle_leaving(struct round *round, const char *path)
{
    const struct file_rules *rules = &round->targets->view.regions->plan->file_rules;
    if (round->leaving && !(path && file_rules_alike(rules, FILE_READ, round->leaving, path)))
        tally_add(round->targets->tally, round->leaving);
    round->leaving = NULL;
}

static void on_new_file(struct round *round, const struct inotify_event *event, const char *path)
{
    size_t before = round->targets->additions;
    round->healthy =
        round->healthy && targets_add_path(round->targets, path, FOUND_ON_ARRIVAL, round->err);
    vec_push(&round->arrivals->all,
             (struct arrival){event->wd, copy_string(path), event->mask & IN_CREATE,
                              round->targets->additions == before});
}

static void on_folder_moved(struct round *round, const char *path)
{
    round->folders_moved = true;
    folders_forget_below(round->arrivals->folders, path);
    VEC_EACH (arrival, &round->arrivals->all) {
        if (arrival->was_missed && path_below(arrival->path, path))
            tally_add(round->targets->tally, arrival->path);
    }
}

static void on_entry(struct round *round, const struct folder *folder,
                     const struct inotify_event *event)
{
    const char *path = arena_printf(&round->arena, "%s/%s", folder->path, event->name);
    if (event->mask & IN_ISDIR) {
        if (event->mask & IN_MOVED_FROM)
            on_folder_moved(round, path);
        vec_push(&round->to_scan, path); /* where one has left, an exchange leaves another */
    } else if (event->mask & IN_MOVED_FROM) {
        const struct arrival *arrival = find(round->arrivals, event);
        if (arrival && arrival->was_missed) {
            settle_leaving(round, NULL);
            round->leaving = path;
            round->cookie = event->cookie;
        }
    } else {
        if (event->mask & IN_MOVED_TO && event->cookie == round->cookie)
            settle_leaving(round, path);
        if (strlen(path) < PATH_MAX &&
            region_wants_file(round->targets->view.regions, folder->region, path))
            on_new_file(round, event, path);
    }
}

/* An overlay goes over to a file that the host has made or replaced at some time of its own, so the
 * one that was opened may have no watch. */
static void on_open_in_review(struct round *round, const struct inotify_event *event)
{
    const struct folder *folder = watch_find(&round->arrivals->folders->all, event->wd);
    char path[PATH_MAX];
    if (!folder || snprintf(path, sizeof path, "%s/%s", folder->path, event->name) >= PATH_MAX ||
        !region_wants_file(round->targets->view.regions, folder->region, path))
        return;
    tally_add(round->targets->tally, path);
    round->healthy =
        round->healthy && targets_add_path(round->targets, path, FOUND_ON_ARRIVAL, round->err);
}

static void on_event(const struct inotify_event *event, void *context)
{
    struct round *round = context;
    struct folders *folders = round->arrivals->folders;
    round->overflowed |= event->mask & IN_Q_OVERFLOW;
    if (event->mask & IN_OPEN) {
        struct arrival *arrival = find(round->arrivals, event);
        if (arrival)
            on_open(round, arrival);
        else if (round->targets->view.regions->plan->real_workspace)
            on_open_in_review(round, event);
        return;
    }
    struct folder *folder = watch_find(&folders->all, event->wd);
    if (folder && event->mask & IN_IGNORED)
        folders_forget(folders, folder);
    else if (folder && event->mask & (IN_CREATE | IN_MOVE))
        on_entry(round, folder, event);
}

/* The second round has dealt with all that happened before the file's own watch began. */
static void age(struct arrivals *arrivals)
{
    size_t kept = 0;
    VEC_EACH (arrival, &arrivals->all) {
        if (arrival->is_old) {
            free(arrival->path);
        } else {
            arrival->is_old = true;
            arrivals->all.items[kept++] = *arrival;
        }
    }
    arrivals->all.count = kept;
}

bool arrivals_advance(struct arrivals *arrivals, bool *folders_moved, struct error *err)
{
    struct folders *folders = arrivals->folders;
    struct round round = {arrivals, folders->targets, .healthy = true, .err = err};
    watch_queue_visit(&folders->queue, on_event, &round);
    settle_leaving(&round, NULL);
    age(arrivals);
    if (round.overflowed) {
        folders_forget_below(folders, "/");
        round.healthy = round.healthy && folders_scan_all(folders, FOUND_AFTER_OVERFLOW, err);
    } else {
        VEC_EACH (path, &round.to_scan)
            round.healthy = round.healthy && folders_scan(folders, *path, FOUND_IN_NEW_FOLDER, err);
    }
    *folders_moved = round.folders_moved || round.overflowed;
    free(round.to_scan.items);
    arena_free(&round.arena);
    return round.healthy;
}
