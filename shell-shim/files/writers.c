#include "shell-shim/files/writers.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/random.h>

#include "common/file.h"
#include "shell-shim/files/holdings.h"
#include "shell-shim/files/place.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/sandbox/mount.h"

enum {
    /* A write to a mapped page that is dirty already leaves no trace in a file's times. */
    MOST_COMPARED_BYTES = 1 << 20,
    MOST_IN_DOUBT = 64,          /* before /proc is asked about them */
    MOST_FILES_FOR_DOUBT = 1024, /* a folder may bring any number at once */
};

struct version {
    struct timespec changed;
    off_t size;
    uint64_t digest;
};

struct open_file {
    int file;    /* O_PATH, so that it can still be executed; or -1: it then counts as changing */
    int watch;   /* or -1: it then counts as open for as long as its writer lives */
    int opens;   /* whose end has not been seen */
    char *alias; /* the name that was judged, which is used if its own is not mentioned */
    struct writer writer;
    bool may_be_mapped;
    bool is_in_doubt; /* it may be held though `opens` is 0 */
    bool has_version;
    struct version version;
};

void writers_init(struct writers *writers, const struct plan *plan)
{
    *writers = (struct writers){plan, PTHREAD_MUTEX_INITIALIZER, .closings = -1};
    (void)!getrandom(&writers->seed, sizeof writers->seed, GRND_NONBLOCK);
}

/* There, a mapping outlasts the file as inotify and leases know it. */
static bool is_on_overlay(int fd)
{
    return is_on_file_system(fd, OVERLAYFS_SUPER_MAGIC);
}

static void drop(struct writers *writers, struct open_file *file)
{
    if (file->watch >= 0)
        inotify_rm_watch(writers->closings, file->watch);
    close_fd(&file->file);
    free(file->alias);
    vec_remove(&writers->files, file);
}

static struct open_file *find_watch(struct writers *writers, int watch)
{
    VEC_EACH (file, &writers->files) {
        if (watch >= 0 && file->watch == watch)
            return file;
    }
    return NULL;
}

/* A closing that inotify merges or loses leaves its file watched, which errs on the safe side. */
static void take_closings(struct writers *writers)
{
    struct inotify_event events[64]; /* those of a file have no name */
    for (ssize_t size = sizeof events; size == sizeof events;) {
        size = read(writers->closings, events, sizeof events);
        for (ssize_t i = 0; i < size / (ssize_t)sizeof *events; i++) {
            struct open_file *file = find_watch(writers, events[i].wd);
            if (file && file->opens > 0 && events[i].mask & IN_CLOSE_WRITE)
                file->opens--;
        }
    }
}

/* Nothing that matters has happened since these were opened, so their open stands for the write. */
static void drop_brief_ones(struct writers *writers)
{
    for (size_t i = writers->files.count; i-- > 0;) {
        struct open_file *file = &writers->files.items[i];
        if (!file->has_version && !file->opens && !file->is_in_doubt)
            drop(writers, file);
    }
}

static void add(struct writers *writers, int fd, struct open_file added, const char *alias)
{
    pthread_mutex_lock(&writers->lock);
    if (writers->closings < 0)
        writers->closings = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    take_closings(writers);
    drop_brief_ones(writers);
    added.watch = inotify_add_watch(writers->closings, own_fd_path(fd).text, IN_CLOSE_WRITE);
    writers->new_doubts += added.is_in_doubt;
    struct open_file *known = find_watch(writers, added.watch);
    if (known) {
        if (known->opens == 0 && !(known->is_in_doubt && known->has_version))
            known->writer = added.writer;
        known->opens += added.opens;
        known->may_be_mapped |= added.may_be_mapped;
        known->is_in_doubt |= added.is_in_doubt;
    } else {
        added.file = open(own_fd_path(fd).text, O_PATH | O_CLOEXEC);
        added.alias = copy_string(alias);
        vec_push(&writers->files, added);
    }
    pthread_mutex_unlock(&writers->lock);
}

void writers_add(struct writers *writers, int fd, struct writer writer, const struct change *change)
{
    bool reads = (change->flags & O_ACCMODE) == O_RDWR;
    struct open_file file = {.opens = 1, .writer = writer, .may_be_mapped = reads};
    file.is_in_doubt = reads && is_on_overlay(fd);
    add(writers, fd, file, change->needs.items[change->allowed - 1]->path);
}

static size_t count_files(struct writers *writers)
{
    pthread_mutex_lock(&writers->lock);
    size_t count = writers->files.count;
    pthread_mutex_unlock(&writers->lock);
    return count;
}

static bool is_out_of_descriptors(void)
{
    return errno == EMFILE || errno == ENFILE;
}

/* A lease to read is refused while anything has the file open for writing, but does not say how
 * many do. It is not tried where that would look like a read. */
void writers_add_if_open(struct writers *writers, const char *path, struct writer writer)
{
    struct open_file file = {.writer = writer, .is_in_doubt = true};
    file.may_be_mapped = !file_rules_mention(&writers->plan->file_rules, FILE_READ, path);
    cleanup_fd int fd = file.may_be_mapped
                            ? open_directly(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0)
                            : -1;
    if (fd < 0)
        fd = open_directly(AT_FDCWD, path, O_PATH, 0);
    else if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        file.opens = errno == EAGAIN;
    else if (fcntl(fd, F_SETLEASE, F_UNLCK) == 0 && !is_on_overlay(fd))
        return;
    if ((fd >= 0 || is_out_of_descriptors()) &&
        (file.opens || count_files(writers) < MOST_FILES_FOR_DOUBT))
        add(writers, fd, file, path);
}

bool writers_exist(struct writers *writers)
{
    return count_files(writers) > 0;
}

static uint64_t digest_of(int fd, uint64_t seed)
{
    uint64_t words[2048], digest = seed;
    for (off_t at = 0; at < MOST_COMPARED_BYTES; at += sizeof words) {
        memset(words, 0, sizeof words);
        if (pread(fd, words, sizeof words, at) <= 0)
            break;
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            unsigned __int128 product = (unsigned __int128)(digest ^ words[i]) * (seed | 1);
            digest = (uint64_t)product ^ (uint64_t)(product >> 64);
        }
    }
    return digest;
}

static struct version version_of(const struct writers *writers, const struct open_file *file,
                                 const struct stat *status)
{
    struct version version = {status->st_ctim, status->st_size};
    cleanup_fd int fd = file->may_be_mapped
                            ? open(own_fd_path(file->file).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                            : -1;
    /* Once a page is being written out, the next write to it sets the file's times. */
    if (fd >= 0 && status->st_size > MOST_COMPARED_BYTES)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    else if (fd >= 0)
        version.digest = digest_of(fd, writers->seed);
    else if (file->may_be_mapped && is_out_of_descriptors())
        version.digest = file->version.digest + 1;
    /* On virtiofs, closing writes out what is dirty, which must not count as a further change. */
    struct stat after;
    close_fd(&fd);
    if (file->may_be_mapped && fstat(file->file, &after) == 0)
        version.changed = after.st_ctim;
    return version;
}

static bool is_open(const struct open_file *file, struct holdings *holdings)
{
    struct stat status;
    if (file->watch < 0 ? thread_has_memory(file->writer.thread) : file->opens > 0)
        return true;
    return (file->is_in_doubt || file->watch < 0) && fstat(file->file, &status) == 0 &&
           holdings_include(holdings, &status);
}

void writers_settle_doubts(struct writers *writers)
{
    CLEANUP(holdings_free) struct holdings holdings = {0};
    pthread_mutex_lock(&writers->lock);
    if (writers->new_doubts > MOST_IN_DOUBT) {
        writers->new_doubts = 0;
        take_closings(writers);
        for (size_t i = writers->files.count; i-- > 0;) {
            struct open_file *file = &writers->files.items[i];
            if (!file->has_version && !is_open(file, &holdings))
                drop(writers, file);
        }
    }
    pthread_mutex_unlock(&writers->lock);
}

void writers_look(struct writers *writers,
                  void (*on_write)(void *context, int64_t action, const char *path), void *context)
{
    CLEANUP(holdings_free) struct holdings holdings = {0};
    pthread_mutex_lock(&writers->lock);
    writers->new_doubts = 0;
    if (writers->files.count)
        take_closings(writers);
    for (size_t i = writers->files.count; i-- > 0;) {
        struct open_file *file = &writers->files.items[i];
        bool stays = is_open(file, &holdings);
        if (file->file < 0) {
            on_write(context, file->writer.action, file->alias);
            if (!stays)
                drop(writers, file);
            continue;
        }
        struct stat status;
        if ((!stays && !file->has_version) || fstat(file->file, &status) < 0 || !status.st_nlink) {
            drop(writers, file);
            continue;
        }
        struct version version = version_of(writers, file, &status);
        if (file->has_version && memcmp(&version, &file->version, sizeof version) != 0) {
            cleanup_arena struct arena arena = {0};
            const char *path = own_fd_name(file->file, &arena);
            if (path && file_rules_mention(&writers->plan->file_rules, FILE_WRITE, path))
                on_write(context, file->writer.action, path);
            else if (status.st_nlink > 1)
                on_write(context, file->writer.action, file->alias);
        }
        file->version = version;
        file->has_version = true;
        if (!stays)
            drop(writers, file);
    }
    pthread_mutex_unlock(&writers->lock);
}
