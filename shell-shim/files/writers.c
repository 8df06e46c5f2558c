#include "shell-shim/files/writers.h"

#include <sys/inotify.h>
#include <sys/random.h>

#include "common/file.h"
#include "shell-shim/files/place.h"

enum {
    /* A write to a mapped page that is dirty already leaves no trace in a file's times. */
    MOST_COMPARED_BYTES = 1 << 20,
};

struct version {
    struct timespec changed;
    off_t size;
    uint64_t digest;
};

struct open_file {
    int file;    /* O_PATH, so that it keeps nothing from being executed */
    int watch;   /* or -1: it then counts as open for as long as its writer lives */
    int opens;   /* whose end has not been seen */
    char *alias; /* the name that was judged, which is used if its own is not mentioned */
    struct writer writer;
    bool may_be_mapped;
    bool has_version;
    struct version version;
};

void writers_init(struct writers *writers, const struct plan *plan)
{
    *writers = (struct writers){plan, PTHREAD_MUTEX_INITIALIZER, .closings = -1};
    (void)!getrandom(&writers->seed, sizeof writers->seed, GRND_NONBLOCK);
}

/* On overlayfs, a mapping outlasts the file as inotify knows it. */
static bool is_mapped(const struct open_file *file)
{
    cleanup_buffer struct buffer maps = {0};
    cleanup_arena struct arena arena = {0};
    struct error ignored;
    const char *path = own_fd_name(file->file, &arena);
    return path &&
           file_read(AT_FDCWD, proc_path(file->writer.thread, "maps").text, 1 << 26, &maps,
                     &ignored) &&
           strstr(buffer_string(&maps), arena_printf(&arena, " %s\n", path));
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
    enum {
        MOST_IN_DOUBT = 64
    };
    bool is_crowded = writers->files.count > MOST_IN_DOUBT;
    for (size_t i = writers->files.count; i-- > 0;) {
        struct open_file *file = &writers->files.items[i];
        if (!file->has_version && !file->opens && (is_crowded || !file->may_be_mapped))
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
    struct open_file *known = find_watch(writers, added.watch);
    if (known) {
        if (known->opens++ == 0)
            known->writer = added.writer;
        known->may_be_mapped |= added.may_be_mapped;
    } else if ((added.file = open(own_fd_path(fd).text, O_PATH | O_CLOEXEC)) >= 0) {
        added.opens = 1;
        added.alias = copy_string(alias);
        vec_push(&writers->files, added);
    }
    pthread_mutex_unlock(&writers->lock);
}

void writers_add(struct writers *writers, int fd, struct writer writer, const struct change *change)
{
    bool reads = (change->flags & O_ACCMODE) == O_RDWR;
    add(writers, fd, (struct open_file){.writer = writer, .may_be_mapped = reads},
        change->needs.items[change->allowed - 1]->path);
}

/* A lease to read is refused while anything has the file open for writing. */
void writers_add_if_open(struct writers *writers, const char *path, struct writer writer)
{
    if (file_rules_mention(&writers->plan->file_rules, FILE_READ, path))
        return; /* the test would look like a read */
    cleanup_fd int fd = open_directly(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN)
        add(writers, fd, (struct open_file){.writer = writer, .may_be_mapped = true}, path);
}

bool writers_exist(struct writers *writers)
{
    pthread_mutex_lock(&writers->lock);
    bool exist = writers->files.count > 0;
    pthread_mutex_unlock(&writers->lock);
    return exist;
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
    /* On virtiofs, closing writes out what is dirty, which must not count as a further change. */
    struct stat after;
    close_fd(&fd);
    if (file->may_be_mapped && fstat(file->file, &after) == 0)
        version.changed = after.st_ctim;
    return version;
}

static bool is_open(const struct open_file *file)
{
    if (file->watch < 0)
        return thread_has_memory(file->writer.thread);
    return file->opens > 0 || (file->may_be_mapped && is_mapped(file));
}

void writers_look(struct writers *writers,
                  void (*on_write)(void *context, int64_t action, const char *path), void *context)
{
    pthread_mutex_lock(&writers->lock);
    if (writers->files.count)
        take_closings(writers);
    for (size_t i = writers->files.count; i-- > 0;) {
        struct open_file *file = &writers->files.items[i];
        bool stays = is_open(file);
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
