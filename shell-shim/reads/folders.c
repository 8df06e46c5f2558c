#include "shell-shim/reads/folders.h"

#include <search.h>

#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/reads/crew.h"
#include "shell-shim/sandbox/mount.h"

enum {
    FOLDER_EVENTS = IN_CREATE | IN_MOVE,
    /* For the opens of a new file, until it has a watch of its own. The other two keep the kernel
     * from merging its maker's open with the next. */
    ARRIVAL_EVENTS = IN_OPEN | IN_MODIFY | IN_CLOSE_WRITE,
    /* Opening a folder raises an event in its parent, so a scan must empty the queue as it goes. */
    FOLDERS_PER_TAKE = 1024,
    FOLDERS_WITHOUT_CREW = 64,
};

/* What all threads of a scan have in common. The crew's lock guards the folders and the targets. */
struct search {
    struct folders *folders;
    const struct region *region;
    enum finding finding;
    bool seeks_links; /* to the targets' `linked` files, and nothing else */
    _Atomic size_t count;
    struct crew crew;
};

/* One thread's part. */
struct scan {
    struct search *search;
    const struct regions *regions;
    bool is_of_crew;
    char path[PATH_MAX];
    char listing[32 << 10] __attribute__((aligned(8)));
};

static void unlock(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

#define LOCK_UNTIL_RETURN(search)                                                         \
    CLEANUP(unlock) __attribute__((unused)) pthread_mutex_t *held = &(search)->crew.lock; \
    pthread_mutex_lock(held)

/* The host's programs open installed files all the time, and only the host can add one. */
static uint32_t events_in(const struct scan *scan)
{
    bool is_system = scan->search->region->is_software || path_below(scan->path, "/etc");
    return FOLDER_EVENTS | (is_system ? 0 : ARRIVAL_EVENTS);
}

static bool add_watch(struct scan *scan, int dir, uint32_t events, struct error *err)
{
    struct folders *folders = scan->search->folders;
    /* The way through /proc would be a fifth of the whole scan. */
    bool is_inside = scan->is_of_crew && fchdir(dir) == 0;
    int watch = watch_queue_add(&folders->queue, is_inside ? "." : own_fd_path(dir).text, events,
                                scan->path, err);
    if (watch < 0)
        return false;
    size_t size = strlen(scan->path) + 1;
    struct folder *folder = allocate(sizeof *folder + size);
    *folder = (struct folder){watch, scan->search->region};
    memcpy(folder->path, scan->path, size);
    LOCK_UNTIL_RETURN(scan->search);
    struct folder **slot = tsearch(folder, &folders->all, compare_watches);
    if (!slot) {
        free(folder);
        return fail_errno(err, "cannot watch %s for reads", scan->path);
    }
    if (*slot != folder)
        free(*slot);
    *slot = folder;
    return true;
}

static bool watch_folder(struct scan *scan, int dir, struct error *err)
{
    const struct plan *plan = scan->regions->plan;
    const char *rest =
        plan->real_workspace ? path_below(scan->path, plan->file_rules.workspace) : NULL;
    cleanup_fd int real = rest ? open_without_links(plan->real_workspace, *rest ? rest : ".") : -1;
    if (rest && real < 0 && is_fault(errno))
        return fail_errno(err, "cannot watch %s for reads", scan->path);
    return add_watch(scan, dir, events_in(scan), err) &&
           (real < 0 || add_watch(scan, real, IN_CREATE | IN_MOVED_TO, err) || err->code == EACCES);
}

/* Makes the scan's path that of an entry of the folder whose path has `length` bytes. */
static bool step_to(struct scan *scan, size_t length, const char *name)
{
    size_t size = strlen(name) + 1;
    if (length + 1 + size > sizeof scan->path)
        return false;
    scan->path[length] = '/';
    memcpy(scan->path + length + 1, name, size);
    return true;
}

static bool add_file(struct scan *scan, int dir, const char *shown, struct error *err)
{
    struct search *search = scan->search;
    LOCK_UNTIL_RETURN(search);
    return targets_add(search->folders->targets, dir, scan->path, shown, search->finding, err);
}

static bool visit_file(struct scan *scan, int dir, ino_t inode, struct error *err)
{
    if (!scan->search->seeks_links)
        return !region_wants_file(scan->regions, scan->search->region, scan->path) ||
               add_file(scan, dir, scan->path, err);
    VEC_EACH (file, &scan->search->folders->targets->linked) {
        if (file->inode == inode && !string_equal(file->path, scan->path) &&
            !add_file(scan, dir, file->path, err))
            return false;
    }
    return true;
}

static bool is_folder(int dir, const struct dirent64 *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

/* Visits the files, and adds the folders' names to `folders`, each with its NUL. */
static bool list(struct scan *scan, int dir, struct buffer *folders, struct error *err)
{
    size_t length = strlen(scan->path);
    ssize_t size;
    while ((size = getdents64(dir, scan->listing, sizeof scan->listing)) > 0) {
        for (const char *at = scan->listing; at < scan->listing + size;) {
            const struct dirent64 *entry = (const void *)at;
            const char *name = entry->d_name;
            at += entry->d_reclen;
            if (!is_folder(dir, entry)) {
                if (step_to(scan, length, name) && !visit_file(scan, dir, entry->d_ino, err))
                    return false;
            } else if (!string_equal(name, ".") && !string_equal(name, "..")) {
                buffer_add(folders, name, strlen(name) + 1);
            }
        }
    }
    scan->path[length] = '\0';
    return size == 0 || errno == ENOENT ||
           fail_errno(err, "cannot list %s to watch it for reads", scan->path);
}

/* Another user's folder may let the sandbox open names that it knows, but cannot be watched. */
static bool pass_over(const struct scan *scan, int parent, const char *name, struct error *err)
{
    if (errno != EACCES)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ||
               fail_errno(err, "cannot watch %s for reads", scan->path);
    if (!check_stays_closed(parent, scan->path, err))
        return false;
    return faccessat(parent, name, X_OK, AT_EACCESS) < 0 || path_below(scan->path, "/etc") ||
           fail(err,
                "cannot watch %s for reads: it may be entered but not listed. Change its mode, "
                "or add it to files.hide",
                scan->path);
}

static bool is_wanted(const struct scan *scan)
{
    return scan->search->seeks_links
               ? region_of(scan->regions, scan->path) == scan->search->region
               : region_wants_folder(scan->regions, scan->search->region, scan->path);
}

/* Later scans go without threads, which would count against the sandbox's limit of processes. */
static void count_folder(struct search *search)
{
    size_t count = ++search->count;
    if (count == FOLDERS_WITHOUT_CREW && search->finding == FOUND_AT_START)
        crew_hire(&search->crew);
    if (count % FOLDERS_PER_TAKE == 0) {
        LOCK_UNTIL_RETURN(search);
        watch_queue_take(&search->folders->queue);
    }
}

/* The watch comes before the listing, so that no new entry falls between them. */
static bool scan_folder(struct scan *scan, int parent, const char *name, struct error *err)
{
    struct search *search = scan->search;
    if (!is_wanted(scan))
        return true;
    count_folder(search);
    cleanup_fd int dir = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0)
        return pass_over(scan, parent, name, err);
    cleanup_buffer struct buffer folders = {0};
    if ((!search->seeks_links && !watch_folder(scan, dir, err)) || !list(scan, dir, &folders, err))
        return false;
    size_t length = strlen(scan->path);
    for (size_t at = 0; at < folders.size; at += strlen(folders.data + at) + 1) {
        if (!step_to(scan, length, folders.data + at))
            continue;
        if (scan->is_of_crew ? search->crew.is_hungry : search->crew.size > 0)
            crew_give(&search->crew, scan->path);
        else if (!scan_folder(scan, dir, folders.data + at, err))
            return false;
    }
    return true;
}

/* `path` is shorter than PATH_MAX. It belongs to the search's region, or is passed over. */
static bool scan_part(struct search *search, const char *path, bool is_of_crew, struct error *err)
{
    const struct targets *targets = search->folders->targets;
    struct scan scan;
    scan.search = search;
    scan.regions = targets->view.regions;
    scan.is_of_crew = is_of_crew;
    memcpy(scan.path, path, strlen(path) + 1);
    cleanup_fd int parent = open_folder_of(&targets->view, path);
    return parent < 0 ? pass_over(&scan, -1, "", err)
                      : scan_folder(&scan, parent, path_name(path), err);
}

static bool scan_for_crew(struct crew *crew, const char *path, struct error *err)
{
    return scan_part(CONTAINER_OF(crew, struct search, crew), path, true, err);
}

static bool scan_from(struct folders *folders, const char *path, enum finding finding,
                      bool seeks_links, struct error *err)
{
    struct search search = {folders, region_of(folders->targets->view.regions, path), finding,
                            seeks_links, .crew = CREW_OF(scan_for_crew)};
    bool scanned = strlen(path) >= PATH_MAX || scan_part(&search, path, false, err);
    return crew_finish(&search.crew, err) && scanned;
}

bool folders_scan(struct folders *folders, const char *path, enum finding finding,
                  struct error *err)
{
    return scan_from(folders, path, finding, false, err);
}

static bool holds_linked_file(const struct targets *targets, const struct region *region)
{
    VEC_EACH (file, &targets->linked) {
        if (region_of(targets->view.regions, file->path) == region)
            return true;
    }
    return false;
}

bool folders_scan_all(struct folders *folders, enum finding finding, struct error *err)
{
    struct targets *targets = folders->targets;
    VEC_EACH (region, &targets->view.regions->all) {
        if (!region->is_watched)
            continue;
        if (region_wants_file(targets->view.regions, region, region->path) &&
            !targets_add_path(targets, region->path, finding, err))
            return false;
        if (!scan_from(folders, region->path, finding, false, err))
            return false;
        if (finding == FOUND_AT_START && !region->is_software &&
            holds_linked_file(targets, region) &&
            !scan_from(folders, region->path, finding, true, err))
            return false;
    }
    return true;
}

void folders_forget(struct folders *folders, struct folder *folder)
{
    tdelete(folder, &folders->all, compare_watches);
    free(folder);
}

struct subtree {
    VEC(struct folder *) found;
    const char *path;
};

static void collect(const void *node, VISIT visit, void *context)
{
    struct subtree *subtree = context;
    struct folder *folder = *(struct folder *const *)node;
    if ((visit == postorder || visit == leaf) && path_below(folder->path, subtree->path))
        vec_push(&subtree->found, folder);
}

void folders_forget_below(struct folders *folders, const char *path)
{
    cleanup_vec struct subtree subtree = {.path = path};
    twalk_r(folders->all, collect, &subtree);
    VEC_EACH (folder, &subtree.found)
        folders_forget(folders, *folder);
}
