#include "shell-shim/reads/targets.h"

#include <linux/magic.h>
#include <search.h>
#include <sys/vfs.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/mount.h"

enum {
    FILE_EVENTS = IN_OPEN | IN_ACCESS | IN_CLOSE | IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF
};

struct name {
    int fd; /* O_PATH, which follows the entry wherever it moves. -1 once that is unlinked */
    char *path;
    char *shown; /* the mentioned path that leads here */
};

struct target {
    int watch;
    struct stat status; /* at the last check */
    VEC(struct name) names;
    bool is_being_made; /* its maker's open may be still to come, and reads nothing */
    bool may_be_open;   /* from before it was watched */
    bool is_held;       /* opened by the host while the sandbox was idle, and not closed since */
    bool needs_check;
};

static int64_t microseconds_of(struct timespec time)
{
    return (int64_t)time.tv_sec * MICROSECONDS_PER_SECOND + time.tv_nsec / 1000;
}

static void count_read(struct targets *targets, struct target *target)
{
    target->may_be_open = false;
    target->is_held = targets->tally->is_idle;
    targets->any_is_held |= target->is_held;
    VEC_EACH (name, &target->names)
        tally_add(targets->tally, name->shown);
}

static bool is_gone(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

static bool fail_to_open(const char *path, struct error *err)
{
    error_set_errno(err, "cannot watch %s for reads", path);
    if (err->code == EMFILE)
        error_append(err, ". Each file that an fs:read pattern matches takes a descriptor. Raise "
                          "the hard limit on open files (`ulimit -Hn`), or narrow the pattern");
    return false;
}

static bool was_read_unseen(const struct targets *targets, const struct stat *status,
                            enum finding finding)
{
    int64_t accessed = microseconds_of(status->st_atim);
    return finding == FOUND_AFTER_OVERFLOW ||
           (finding == FOUND_IN_NEW_FOLDER && accessed >= targets->last_round &&
            accessed > microseconds_of(status->st_ctim));
}

static void note_links(struct targets *targets, int fd, const struct stat *status, const char *path)
{
    struct statfs system;
    if (status->st_nlink > 1 && fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC)
        vec_push(&targets->linked, (struct linked_file){status->st_ino, copy_string(path)});
}

static void add_name(struct target *target, int *fd, const char *path, const char *shown)
{
    VEC_EACH (name, &target->names) {
        if (name->fd >= 0 && string_equal(name->path, path) && string_equal(name->shown, shown))
            return;
    }
    vec_push(&target->names, (struct name){take_fd(fd), copy_string(path), copy_string(shown)});
}

static int open_folder_of(const struct targets *targets, const char *path)
{
    cleanup_arena struct arena arena = {0};
    return open_without_links(targets->root, path_parent(&arena, path));
}

/* Paths are judged resolved, but whoever names ./.env means its contents even if it is a link. */
static bool add_link(struct targets *targets, const char *path, enum finding finding,
                     struct error *err)
{
    struct path_walk walk = {.root = *targets->prefix ? targets->prefix : NULL};
    struct error ignored;
    if (!path_resolve(&walk, "/", path, &ignored) || walk.missing)
        return true;
    const struct place *place = place_of(targets->places, walk.resolved);
    if (!place || !place->is_watched || place->is_software ||
        file_rules_alike(&targets->places->plan->file_rules, FILE_READ, path, walk.resolved))
        return true;
    cleanup_fd int dir = open_folder_of(targets, walk.resolved);
    return dir < 0 ? is_gone(errno) || fail_to_open(path, err)
                   : targets_add(targets, dir, walk.resolved, path, finding, err);
}

bool targets_add(struct targets *targets, int dir, const char *path, const char *shown,
                 enum finding finding, struct error *err)
{
    /* As O_PATH, which before Linux 6.10 raises an event that other sessions would count. */
    cleanup_fd int fd = open_tree(dir, path_name(path), AT_SYMLINK_NOFOLLOW | OPEN_TREE_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return is_gone(errno) || errno == EACCES || fail_to_open(shown, err);
    if (S_ISLNK(status.st_mode))
        return !string_equal(path, shown) || add_link(targets, path, finding, err);
    if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        return true;
    /* What the shim may not read, the sandbox may not either. */
    int watch = watch_queue_add(&targets->queue, own_fd_path(fd).text, FILE_EVENTS, shown, err);
    if (watch < 0)
        return err->code == EACCES;
    if (finding == FOUND_AT_START && string_equal(path, shown))
        note_links(targets, fd, &status, path);

    struct target *target = watch_find(&targets->all, watch);
    bool is_new = !target;
    if (is_new) {
        target = allocate(sizeof *target);
        *target = (struct target){watch, status, .may_be_open = finding != FOUND_AT_START};
        target->is_being_made = target->may_be_open && !status.st_size;
        if (!tsearch(target, &targets->all, compare_watches)) {
            free(target);
            return fail_to_open(shown, err);
        }
    }
    add_name(target, &fd, path, shown);
    targets->additions++;
    if (is_new && !targets->tally->is_idle && was_read_unseen(targets, &status, finding))
        count_read(targets, target);
    return true;
}

bool targets_add_path(struct targets *targets, const char *path, enum finding finding,
                      struct error *err)
{
    cleanup_fd int dir = open_folder_of(targets, path);
    return dir < 0 ? is_gone(errno) || errno == EACCES || fail_to_open(path, err)
                   : targets_add(targets, dir, path, path, finding, err);
}

/* One round of events and checks. */
struct round {
    struct targets *targets;
    VEC(int) changed;     /* watches */
    VEC(char *) unlinked; /* mentioned paths, which may lead to another file by now */
    const struct stat *opened;
};

static void mark_changed(struct round *round, struct target *target)
{
    if (!target->needs_check)
        vec_push(&round->changed, target->watch);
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
    if (target && (!round->opened || same_file(round->opened, &target->status)))
        count_read(round->targets, target);
}

static void free_name(struct name *name)
{
    close_fd(&name->fd);
    free(name->path);
    free(name->shown);
}

static void forget(struct targets *targets, struct target *target)
{
    tdelete(target, &targets->all, compare_watches);
    VEC_EACH (name, &target->names)
        free_name(name);
    free(target->names.items);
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

enum whereabouts {
    IN_SIGHT,
    UNLINKED,
    OUT_OF_SIGHT, /* too deep to name, or moved off the sandbox's mounts */
};

static enum whereabouts locate(const struct targets *targets, int fd, char path[static PATH_MAX])
{
    char link[PATH_MAX];
    ssize_t size = readlink(own_fd_path(fd).text, link, sizeof link - 1);
    if (size < 0 || size == sizeof link - 1)
        return OUT_OF_SIGHT;
    link[size] = '\0';
    const char *last_word = strrchr(link, ' ');
    if (last_word && string_equal(last_word, " (deleted)"))
        return UNLINKED;
    if (!starts_with(link, targets->prefix))
        return OUT_OF_SIGHT;
    size_t skipped = strlen(targets->prefix);
    memcpy(path, link + skipped, size - skipped + 1);
    return IN_SIGHT;
}

/* Returns whether a later session would still know the file by such a name. */
static bool follow_move(const struct targets *targets, struct name *name, const char *path)
{
    if (string_equal(name->path, path))
        return true;
    const struct place *place = place_of(targets->places, path);
    bool is_known =
        string_equal(name->path, name->shown) && place &&
        place_wants_file(targets->places, place, path) &&
        file_rules_alike(&targets->places->plan->file_rules, FILE_READ, name->path, path);
    free(name->path);
    name->path = copy_string(path);
    if (is_known) {
        free(name->shown);
        name->shown = copy_string(path);
    }
    return is_known;
}

/* An overlay leaves a lower file as it was when its only name is removed. */
static bool lives_on(const struct stat *before, const struct stat *now)
{
    return now->st_nlink > 0 && (before->st_nlink > 1 ||
                                 microseconds_of(before->st_ctim) != microseconds_of(now->st_ctim));
}

static void check_names(struct round *round, struct target *target)
{
    struct targets *targets = round->targets;
    struct stat before = target->status;
    target->needs_check = false;
    VEC_EACH (name, &target->names) {
        char path[PATH_MAX];
        if (name->fd < 0)
            continue;
        enum whereabouts where = locate(targets, name->fd, path);
        bool has_escaped = fstat(name->fd, &target->status) < 0 || where == OUT_OF_SIGHT ||
                           target->status.st_nlink > before.st_nlink;
        if (where == IN_SIGHT && !follow_move(targets, name, path))
            has_escaped = true;
        if (has_escaped || (where == UNLINKED && lives_on(&before, &target->status)))
            tally_add(targets->tally, name->shown);
        if (where == UNLINKED && !string_equal(name->path, name->shown))
            vec_push(&round->unlinked, copy_string(name->shown));
        if (where != IN_SIGHT)
            close_fd(&name->fd); /* so that the file can go */
    }
}

/* A renamed entry may have been added under its new name too. */
static void drop_repeated_names(struct target *target)
{
    for (size_t i = target->names.count; i-- > 1;) {
        struct name *name = &target->names.items[i];
        for (struct name *earlier = target->names.items; earlier < name; earlier++) {
            if (string_equal(earlier->shown, name->shown) &&
                (name->fd < 0 || (earlier->fd >= 0 && string_equal(earlier->path, name->path)))) {
                free_name(name);
                vec_remove(&target->names, name);
                break;
            }
        }
    }
}

bool targets_advance(struct targets *targets, bool folders_moved, struct error *err)
{
    struct round round = {targets};
    watch_queue_visit(&targets->queue, on_event, &round);
    if (folders_moved)
        twalk_r(targets->all, mark_each, &round);
    VEC_EACH (watch, &round.changed) {
        struct target *target = watch_find(&targets->all, *watch);
        if (target) {
            check_names(&round, target);
            drop_repeated_names(target);
        }
    }
    bool healthy = true;
    VEC_EACH (path, &round.unlinked) {
        healthy = healthy && targets_add_path(targets, *path, FOUND_IN_NEW_FOLDER, err);
        free(*path);
    }
    free(round.changed.items);
    free(round.unlinked.items);
    return healthy;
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
