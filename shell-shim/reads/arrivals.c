#include "shell-shim/reads/arrivals.h"

#include "common/path.h"

struct round {
    struct arrivals *arrivals;
    struct targets *targets;
    struct arena arena;
    string_vec to_scan;
    bool folders_moved;
    bool overflowed;
    /* What has been renamed, until the event with its new name. */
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

static void on_open(struct round *round, const struct folder *folder,
                    const struct inotify_event *event)
{
    struct arrival *arrival = find(round->arrivals, event);
    char path[PATH_MAX];
    if (arrival) {
        if (!arrival->awaits_maker)
            tally_add(round->targets->tally, arrival->path);
        arrival->awaits_maker = false;
    } else if (folder && strlen(folder->path) + 1 + strlen(event->name) < sizeof path) {
        char *end = stpcpy(stpcpy(stpcpy(path, folder->path), "/"), event->name);
        if (region_wants_file(round->targets->view.regions, folder->region, path))
            buffer_add(&round->arrivals->opened, path, end + 1 - path);
    }
}

/* Follows the missed files among what was renamed. `path` is where that went, or NULL if unknown.
 */
static void settle_leaving(struct round *round, const char *path)
{
    const struct file_rules *rules = &round->targets->view.regions->plan->file_rules;
    const char *leaving = take_pointer(&round->leaving);
    if (!leaving)
        return;
    VEC_EACH (arrival, &round->arrivals->all) {
        if (!arrival->was_missed || !path_below(arrival->path, leaving))
            continue;
        const char *moved =
            path ? arena_printf(&round->arena, "%s%s", path, arrival->path + strlen(leaving))
                 : NULL;
        if (moved && file_rules_alike(rules, FILE_READ, arrival->path, moved)) {
            free(arrival->path);
            arrival->path = copy_string(moved);
        } else {
            tally_add(round->targets->tally, arrival->path);
        }
    }
}

static bool is_wanted(const struct round *round, const struct folder *folder, const char *path)
{
    return strlen(path) < PATH_MAX &&
           region_wants_file(round->targets->view.regions, folder->region, path);
}

/* One that comes from a mentioned name is watched already, or else followed as missed. */
static void on_new_file(struct round *round, const struct inotify_event *event, const char *path,
                        bool was_mentioned)
{
    size_t before = round->targets->additions;
    round->healthy =
        round->healthy && targets_add_path(round->targets, path, FOUND_ON_ARRIVAL, round->err);
    vec_push(&round->arrivals->all,
             (struct arrival){event->wd, copy_string(path), event->mask & IN_CREATE,
                              !was_mentioned && round->targets->additions == before});
}

static void on_entry(struct round *round, const struct folder *folder,
                     const struct inotify_event *event)
{
    const char *path = arena_printf(&round->arena, "%s/%s", folder->path, event->name);
    bool is_folder = event->mask & IN_ISDIR;
    bool completes_move =
        event->mask & IN_MOVED_TO && round->leaving && event->cookie == round->cookie;
    round->targets->links_are_due = true;
    if (completes_move)
        settle_leaving(round, path);
    if (is_folder) /* even where one has left, since an exchange leaves another */
        vec_push(&round->to_scan, path);
    else if (!is_wanted(round, folder, path))
        return;

    if (event->mask & IN_MOVED_FROM) {
        settle_leaving(round, NULL);
        round->leaving = path;
        round->cookie = event->cookie;
        round->folders_moved |= is_folder;
        if (is_folder)
            folders_forget_below(round->arrivals->folders, path);
    } else if (!is_folder) {
        on_new_file(round, event, path, completes_move);
    }
}

static void on_event(const struct inotify_event *event, void *context)
{
    struct round *round = context;
    struct folders *folders = round->arrivals->folders;
    round->overflowed |= event->mask & IN_Q_OVERFLOW;
    struct folder *folder = watch_find(&folders->all, event->wd);
    if (event->mask & IN_OPEN)
        on_open(round, folder, event);
    else if (folder && event->mask & IN_IGNORED)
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

bool arrivals_find_unannounced(struct arrivals *arrivals, struct error *err)
{
    struct targets *targets = arrivals->folders->targets;
    cleanup_buffer struct buffer opened = arrivals->opened;
    arrivals->opened = (struct buffer){0};
    for (size_t at = 0; at < opened.size; at += strlen(opened.data + at) + 1) {
        const char *path = opened.data + at;
        if (tally_has(targets->tally, path))
            continue;
        /* An overlay goes over to a file that the host has made or replaced at some time of its
         * own, so the one that was opened may have got its watch only since. */
        if (targets->view.regions->plan->real_workspace)
            tally_add(targets->tally, path);
        if (!targets_add_path(targets, path, FOUND_BY_OPEN, err))
            return false;
    }
    return true;
}
