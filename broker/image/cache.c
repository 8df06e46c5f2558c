#include "broker/image/cache.h"

#include <stdio.h>
#include <sys/file.h>

#include "broker/image/unpacker.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/digest.h"

/* Raise it when the unpacker would make something else of the same image. */
#define VERSION "1"
/* Starts the name of a folder that is being filled or removed. */
#define PARTIAL "partial-"

enum {
    HASH_DIGITS = 24
};

/* A hash of which image it is, a dash, and one of its state. */
static const char *name_of(const struct cache_request *request, struct arena *arena,
                           struct error *err)
{
    cleanup_buffer struct buffer state = {0};
    buffer_add_string(&state, VERSION);
    if (!file_add_version(AT_FDCWD, request->stamped, &state)) {
        error_set_errno(err, "%s", request->stamped);
        return NULL;
    }
    const char *which = arena_printf(arena, "%s//%s", request->source, request->tag);
    return arena_printf(arena, "%s-%s", digest_hex(arena, span_of(which), HASH_DIGITS),
                        digest_hex(arena, buffer_span(&state), HASH_DIGITS));
}

/* Returns -1 if the folder is missing or locked, or has been moved meanwhile. */
static int lock_folder(const char *path, int operation)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat locked, present;
    bool held = fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, operation)) == 0 &&
                fstat(fd, &locked) == 0 && stat(path, &present) == 0 &&
                same_file(&locked, &present);
    return held ? take_fd(&fd) : -1;
}

/* Removes what was left half done, and the older states of this image that no session uses. */
static void sweep(const char *folder, const char *name, struct arena *arena)
{
    cleanup_dir DIR *dir = opendir(folder);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *path = path_absolute(arena, folder, entry->d_name);
        if (starts_with(entry->d_name, PARTIAL)) {
            remove_tree(path);
        } else if (strncmp(entry->d_name, name, HASH_DIGITS) == 0) {
            cleanup_fd int unused = lock_folder(path, LOCK_EX | LOCK_NB);
            const char *doomed = arena_printf(arena, "%s/" PARTIAL "%s", folder, entry->d_name);
            if (unused >= 0 && rename(path, doomed) == 0)
                remove_tree(doomed);
        }
    }
}

static bool check_unchanged(const struct cache_request *request, const char *name,
                            struct arena *arena, struct error *err)
{
    const char *now = name_of(request, arena, err);
    return now && (string_equal(now, name) ||
                   fail(err, "it changed while it was being unpacked; try again"));
}

/* The folder gets its name only once all of it is on the disk. */
static bool fill(const struct cache_request *request, int cache, const char *path,
                 struct arena *arena, struct error *err)
{
    char *partial = arena_printf(arena, "%s/" PARTIAL "XXXXXX", request->folder);
    if (!mkdtemp(partial))
        return fail_errno(err, "cannot create a folder in %s", request->folder);
    if (unpacker_run(request->source, request->tag, partial, err) &&
        check_unchanged(request, path_name(path), arena, err) &&
        ((syncfs(cache) == 0 && rename(partial, path) == 0) ||
         fail_errno(err, "cannot keep it in %s", request->folder)))
        return true;
    remove_tree(partial);
    return false;
}

/* One process at a time changes the cache. */
static int lock_cache(const char *folder, struct error *err)
{
    if (!make_directories(folder, 0700, err))
        return -1;
    int cache = lock_folder(folder, LOCK_EX | LOCK_NB);
    if (cache < 0 && errno == EWOULDBLOCK) {
        if (isatty(STDERR_FILENO))
            report("waiting for another session to unpack its image");
        cache = lock_folder(folder, LOCK_EX);
    }
    if (cache < 0)
        error_set_errno(err, "cannot lock %s", folder);
    return cache;
}

const char *cache_find(const struct cache_request *request, int *hold, struct arena *arena,
                       struct error *err)
{
    const char *name = name_of(request, arena, err);
    if (!name)
        return NULL;
    const char *path = path_absolute(arena, request->folder, name);
    if ((*hold = lock_folder(path, LOCK_SH)) >= 0)
        return path;
    cleanup_fd int cache = lock_cache(request->folder, err);
    if (cache < 0)
        return NULL;
    if (access(path, F_OK) < 0) {
        sweep(request->folder, name, arena);
        if (!fill(request, cache, path, arena, err))
            return NULL;
    }
    if ((*hold = lock_folder(path, LOCK_SH)) >= 0)
        return path;
    error_set_errno(err, "cannot open %s", path);
    return NULL;
}
