#include "shell-shim/reads/targets.h"

#include <linux/magic.h>
#include <search.h>

#include "common/clock.h"
#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/process/inspect.h"

enum {
    FILE_EVENTS = IN_OPEN | IN_ACCESS | IN_CLOSE | IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF,
    MOST_LINKS = 1024,
};

struct target {
    int watch;
    struct names names;
    bool is_being_made; /* its maker's open may be still to come, and reads nothing */
    bool may_be_open;   /* from before it was watched */
    bool is_held;       /* opened by the host while the sandbox was idle, and not closed since */
    bool needs_check;
};

static void count_read(struct targets *targets, struct target *target)
{
    target->may_be_open = false;
    target->is_held = targets->tally->is_idle;
    targets->any_is_held |= target->is_held;
    VEC_EACH (name, &target->names.all)
        tally_add(targets->tally, name->shown);
}

static bool is_gone(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

static bool fail_to_open(const char *path, struct error *err)
{
    return fail_errno(err, "cannot watch %s for reads", path);
}

static bool was_read_unseen(const struct targets *targets, const struct stat *status,
                            enum finding finding)
{
    int64_t accessed = microseconds_of(status->st_atim);
    if (finding != FOUND_IN_NEW_FOLDER && finding != FOUND_BEHIND_LINK)
        return finding == FOUND_BY_OPEN || finding == FOUND_AFTER_OVERFLOW;
    return accessed >=
               (finding == FOUND_BEHIND_LINK ? targets->last_followed : targets->last_round) &&
           accessed > microseconds_of(status->st_ctim);
}

static bool has_links_on_overlay(int fd, const struct stat *status)
{
    return status->st_nlink > 1 && is_on_file_system(fd, OVERLAYFS_SUPER_MAGIC);
}

static bool keep_link(struct targets *targets, const char *path, struct error *err)
{
    VEC_EACH (kept, &targets->links) {
        if (string_equal(*kept, path))
            return true;
    }
    if (targets->links.count == MOST_LINKS)
        return fail(err,
                    "cannot watch %s for reads: over %d symbolic links that fs:read patterns name "
                    "lead to other names. Narrow the patterns, or name the files behind them too",
                    path, MOST_LINKS);
    vec_push(&targets->links, copy_string(path));
    return true;
}

/* Paths are judged resolved, but whoever names ./.env means its contents even if it is a link. */
static bool add_link(struct targets *targets, const char *path, enum finding finding,
                     struct error *err)
{
    struct path_walk walk = {.root = *targets->view.prefix ? targets->view.prefix : NULL};
    if (!path_resolve(&walk, "/", path, err))
        return !is_fault(err->code);
    const struct region *region = region_of(targets->view.regions, walk.resolved);
    if (!region || !region->is_watched || region->is_software ||
        file_rules_alike(&targets->view.regions->plan->file_rules, FILE_READ, path, walk.resolved))
        return true;
    if (!keep_link(targets, path, err))
        return false;
    cleanup_fd int dir = open_folder_of(&targets->view, walk.resolved);
    return dir < 0 ? is_gone(errno) || fail_to_open(path, err)
                   : targets_add(targets, dir, walk.resolved, path, finding, err);
}

bool targets_add(struct targets *targets, int dir, const char *path, const char *shown,
                 enum finding finding, struct error *err)
{
    cleanup_fd int fd = open_entry(dir, path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == EACCES ? check_stays_closed(dir, path, err)
                               : is_gone(errno) || fail_to_open(shown, err);
    if (S_ISLNK(status.st_mode))
        return !string_equal(path, shown) || add_link(targets, path, finding, err);
    if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        return true;
    int watch = watch_queue_add(&targets->queue, own_fd_path(fd).text, FILE_EVENTS, shown, err);
    if (watch < 0)
        return err->code == EACCES && check_stays_closed(dir, path, err);
    /* Such a name has the same inode only while something holds it. */
    bool must_hold = has_links_on_overlay(fd, &status);
    if (must_hold && finding == FOUND_AT_START && string_equal(path, shown))
        vec_push(&targets->linked, (struct linked_file){status.st_ino, copy_string(path)});
    if (!must_hold && fd >= targets->most_fds)
        close_fd(&fd);

    struct target *target = watch_find(&targets->all, watch);
    bool is_new = !target;
    if (is_new) {
        target = allocate(sizeof *target);
        *target = (struct target){watch, {status}, .may_be_open = finding != FOUND_AT_START};
        target->is_being_made = target->may_be_open && !status.st_size;
        if (!tsearch(target, &targets->all, compare_watches)) {
            free(target);
            return fail_to_open(shown, err);
        }
    }
    names_add(&target->names, take_fd(&fd), path, shown);
    targets->additions++;
    if (is_new && !targets->tally->is_idle && was_read_unseen(targets, &status, finding))
        count_read(targets, target);
    return true;
}

bool targets_add_path(struct targets *targets, const char *path, enum finding finding,
                      struct error *err)
{
    cleanup_fd int dir = open_folder_of(&targets->view, path);
    return dir < 0 ? is_gone(errno) || errno == EACCES || fail_to_open(path, err)
                   : targets_add(targets, dir, path, path, finding, err);
}

/* One round of events and checks. */
struct round {
    struct targets *targets;
    const struct stat *opened;
};

static void mark_changed(struct round *round, struct target *target)
{
    if (!target->needs_check)
        vec_push(&round->targets->changed, target->watch);
    target->needs_check = true;
}

static struct target *visited(const void *node, VISIT visit)
{
    return visit == postorder || visit == leaf ? *(struct target *const *)node : NULL;
}

static void mark_each(const void *node, VISIT visit, void *round)
{
    struct target *target = visited(node, visit);
    if (target)
        mark_changed(round, target);
}

/* Those that are the round's `opened`, or all if there is none. */
static void count_each(const void *node, VISIT visit, void *context)
{
    struct round *round = context;
    struct target *target = visited(node, visit);
    if (target && (!round->opened || same_file(round->opened, &target->names.status)))
        count_read(round->targets, target);
}

static void forget(struct targets *targets, struct target *target)
{
    tdelete(target, &targets->all, compare_watches);
    names_free(&target->names);
    free(target);
}

/* An open counts whatever its mode, which no event tells: a file that is open to read and write can
 * be read through a mapping, and that raises none. */
static void on_event(const struct inotify_event *event, void *context)
{
    struct round *round = context;
    if (event->mask & IN_Q_OVERFLOW) {
        if (!round->targets->tally->is_idle)
            twalk_r(round->targets->all, count_each, round);
        twalk_r(round->targets->all, mark_each, round);
    }
    struct target *target = watch_find(&round->targets->all, event->wd);
    if (!target)
        return;
    if (event->mask & IN_ACCESS || (event->mask & IN_OPEN && !target->is_being_made) ||
        (event->mask & IN_CLOSE_NOWRITE && target->may_be_open))
        count_read(round->targets, target);
    if (event->mask & IN_CLOSE)
        target->is_held = false;
    if (event->mask & (IN_OPEN | IN_MODIFY))
        target->is_being_made = false;
    if (event->mask & (IN_ATTRIB | IN_MOVE_SELF))
        mark_changed(round, target);
    if (event->mask & IN_IGNORED)
        forget(round->targets, target);
}

/* Those that are still links are kept anew. */
static bool follow_links(struct targets *targets, struct error *err)
{
    int64_t began = clock_microseconds(CLOCK_REALTIME_COARSE);
    cleanup_vec string_vec links = targets->links;
    targets->links = (string_vec){0};
    bool healthy = true;
    VEC_EACH (path, &links) {
        healthy = healthy && targets_add_path(targets, *path, FOUND_BEHIND_LINK, err);
        free((char *)*path);
    }
    targets->links_are_due = false;
    targets->last_followed = began;
    return healthy;
}

bool targets_advance(struct targets *targets, bool folders_moved, bool is_final, struct error *err)
{
    struct round round = {targets};
    watch_queue_visit(&targets->queue, on_event, &round);
    if (folders_moved)
        twalk_r(targets->all, mark_each, &round);
    targets->links_are_due |= targets->changed.count > 0;
    struct name_check check = {targets->view, targets->tally, is_final};
    for (size_t i = targets->changed.count; i-- > 0;) {
        struct target *target = watch_find(&targets->all, targets->changed.items[i]);
        if (!target || !(target->needs_check = !names_check(&target->names, &check)))
            vec_remove(&targets->changed, &targets->changed.items[i]);
    }
    return !(is_final || targets->links_are_due) || follow_links(targets, err);
}

void targets_count_open(struct targets *targets, const struct stat *status)
{
    twalk_r(targets->all, count_each, &(struct round){targets, .opened = status});
}

static void count_if_held(const void *node, VISIT visit, void *targets)
{
    struct target *target = visited(node, visit);
    if (target && target->is_held)
        count_read(targets, target);
}

void targets_count_held(struct targets *targets)
{
    if (targets->any_is_held)
        twalk_r(targets->all, count_if_held, targets);
    targets->any_is_held = false;
}
