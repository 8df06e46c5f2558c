#include "broker/git/layout.h"

#include "broker/git/config.h"
#include "broker/probe.h"
#include "common/file.h"

enum {
    POINTER_LIMIT = 2 * PATH_MAX,
    HEAD_PREFIX = 255, /* git reads no more to recognise a HEAD */
    SHORTEST_HASH_DIGITS = 40,
};

const char *git_join(struct arena *arena, const char *folder, const char *name)
{
    return arena_printf(arena, "%s/%s", folder[1] ? folder : "", name);
}

bool git_exists(const char *path)
{
    struct stat status;
    return probe_lstat(path, &status) == 0;
}

static void notice_proc(const struct path_step *step, void *seen)
{
    *(bool *)seen |= string_equal(step->entry, "/proc");
}

const char *git_resolve(struct arena *arena, const char *base, const char *path)
{
    bool through_proc = false;
    struct path_walk walk = {.visit = notice_proc, .context = &through_proc};
    if (!probe_path_resolve(&walk, base, path) || through_proc)
        return NULL;
    return arena_string(arena, walk.resolved);
}

/* The path that the file `name` holds after `prefix`, as it is written. */
static const char *read_pointer(struct arena *arena, const char *folder, const char *name,
                                const char *prefix)
{
    cleanup_buffer struct buffer text = {0};
    if (!probe_file_read(git_join(arena, folder, name), POINTER_LIMIT, &text))
        return NULL;
    while (text.size && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        buffer_resize(&text, text.size - 1);
    if (!starts_with(buffer_string(&text), prefix))
        return NULL;
    return arena_string(arena, buffer_string(&text) + strlen(prefix));
}

const char *git_folder_of(struct arena *arena, const char *tree)
{
    struct stat status;
    if (probe_stat(git_join(arena, tree, ".git"), &status) < 0)
        return NULL;
    const char *path =
        S_ISDIR(status.st_mode) ? ".git" : read_pointer(arena, tree, ".git", "gitdir: ");
    return path ? git_resolve(arena, tree, path) : NULL;
}

const char *git_common_of(struct arena *arena, const char *folder)
{
    if (!git_exists(git_join(arena, folder, "commondir")))
        return folder;
    const char *path = read_pointer(arena, folder, "commondir", "");
    return path ? git_resolve(arena, folder, path) : NULL;
}

bool git_read_config(struct git_config *config, const char *folder, const char *name)
{
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    return probe_file_read(git_join(config->arena, folder, name), GIT_CONFIG_LIMIT, &text) &&
           git_config_parse(config, buffer_span(&text), &ignored);
}

static const char *configured_tree(struct arena *arena, const char *folder, const char *name)
{
    struct git_config config = {arena};
    return git_read_config(&config, folder, name) ? git_config_get(&config, "core.worktree") : NULL;
}

const char *git_tree_of(struct arena *arena, const char *folder)
{
    if (string_equal(path_name(folder), ".git"))
        return path_parent(arena, folder);

    const char *path = NULL;
    if (git_worktree_owner(arena, folder) && (path = read_pointer(arena, folder, "gitdir", "")))
        path = path_parent(arena, path_absolute(arena, folder, path));
    if (!path)
        path = configured_tree(arena, folder, "config.worktree");
    if (!path)
        path = configured_tree(arena, folder, "config");
    return path ? git_resolve(arena, folder, path) : NULL;
}

const char *git_worktree_owner(struct arena *arena, const char *folder)
{
    const char *parent = path_parent(arena, folder);
    return string_equal(path_name(parent), "worktrees") ? path_parent(arena, parent) : NULL;
}

static bool is_head(const char *path)
{
    char text[HEAD_PREFIX + 1] = "";
    if (readlink(path, text, HEAD_PREFIX) >= 0)
        return starts_with(text, "refs/");
    cleanup_fd int fd = errno == EINVAL ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0 || read(fd, text, HEAD_PREFIX) < 0) {
        probe_failed(errno, path);
        return false;
    }
    if (starts_with(text, "ref:"))
        return starts_with(text + 4 + strspn(text + 4, " \t\r\n"), "refs/");
    return strspn(text, "0123456789abcdefABCDEF") >= SHORTEST_HASH_DIGITS;
}

bool git_is_folder(struct arena *arena, const char *folder)
{
    if (!is_head(git_join(arena, folder, "HEAD")))
        return false;
    const char *common = git_common_of(arena, folder);
    if (!common) /* git may be able to follow it all the same */
        return true;
    return probe_access(git_join(arena, common, "objects"), X_OK) == 0 &&
           probe_access(git_join(arena, common, "refs"), X_OK) == 0;
}
