#include "shell-shim/exec/repository.h"

#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/exec/identify.h"
#include "shell-shim/process/inspect.h"

struct search {
    struct arena *arena;
    pid_t pid;
    bool has_faulted; /* and may have passed over the repository for one around it */
};

/* NULL if it does not exist, or if `base` is NULL. */
static const char *resolve(struct search *search, const char *base, const char *path)
{
    struct path_walk walk = {.proc_self = search->pid};
    struct error err = {0};
    if (base && path_resolve(&walk, base, path, &err))
        return walk.missing ? NULL : arena_string(search->arena, walk.resolved);
    search->has_faulted |= is_fault(err.code);
    return NULL;
}

/* Where a file that holds `prefix` and a path points, or NULL. */
static const char *follow(struct search *search, const char *file, const char *prefix)
{
    cleanup_buffer struct buffer text = {0};
    struct error err;
    if (!file_read(AT_FDCWD, file, PATH_MAX, &text, &err)) {
        search->has_faulted |= is_fault(err.code);
        return NULL;
    }
    if (!starts_with(text.data, prefix))
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return resolve(search, path_parent(search->arena, file), text.data + strlen(prefix));
}

/* `entry` is a git folder, or a file that names one. Returns NULL if it is neither. */
static const char *common_folder(struct search *search, const char *entry)
{
    if (!entry)
        return NULL;
    const char *named = follow(search, entry, "gitdir: ");
    const char *folder = named ? named : entry;
    const char *pointer = resolve(search, folder, "commondir");
    const char *common = pointer ? follow(search, pointer, "") : folder;
    /* Going by where the refs really are sees through a folder made of links to another's. */
    const char *refs = resolve(search, common, "refs");
    if (!refs || !resolve(search, folder, "HEAD") || !resolve(search, common, "objects"))
        return NULL;
    return path_parent(search->arena, refs);
}

static const char *discover(struct search *search, const char *folder)
{
    for (; folder; folder = folder[1] ? path_parent(search->arena, folder) : NULL) {
        const char *common = common_folder(search, resolve(search, folder, ".git"));
        if (common || (common = common_folder(search, folder)))
            return common;
    }
    return NULL;
}

const char *repository_find(const struct image *image, const char *git_dir,
                            const char *const *directories, size_t count, struct arena *arena)
{
    struct search search = {arena, image->pid};
    const char *folder = proc_link(image->pid, "cwd", arena);
    for (size_t i = 0; i < count; i++)
        folder = resolve(&search, folder, directories[i]);
    if (!*git_dir)
        git_dir = image_getenv(image, "GIT_DIR");
    const char *common = git_dir ? common_folder(&search, resolve(&search, folder, git_dir))
                                 : discover(&search, folder);
    if (!common || search.has_faulted || image_getenv(image, "GIT_COMMON_DIR"))
        return "";

    const char *index = image_getenv(image, "GIT_INDEX_FILE");
    if (index && (!(index = resolve(&search, folder, index)) || !path_below(index, common)))
        return "";
    return common;
}
