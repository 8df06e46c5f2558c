#include "common/path.h"

#include <stdio.h>

#include "common/buffer.h"
#include "common/file.h"

enum {
    MAX_LINKS = 40
}; /* the kernel's own limit */

const char *path_below(const char *path, const char *folder)
{
    size_t length = folder[1] ? strlen(folder) : 0;
    if (strncmp(path, folder, length) != 0)
        return NULL;
    if (path[length] == '/')
        return path + length + 1;
    return path[length] ? NULL : path + length;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct span path_folder(const char *path)
{
    return (struct span){path, path_name(path) - path};
}

char *path_parent(struct arena *arena, const char *path)
{
    size_t length = path_folder(path).size;
    return arena_span(arena, (struct span){path, length > 1 ? length - 1 : 1});
}

/* While a path is being built, the root is the empty string. */
static void start_from(struct buffer *built, const char *base, const char *path)
{
    if (path[0] != '/' && base[1])
        buffer_add_string(built, base);
}

static void drop_component(struct buffer *built)
{
    if (built->size)
        buffer_resize(built, path_name(built->data) - built->data - 1);
}

/* Applies the next component of `*rest`. Returns whether it was a name, and not "." or "..". */
static bool apply_component(struct buffer *built, const char **rest)
{
    struct span name = {*rest, strcspn(*rest, "/")};
    *rest += name.size + strspn(*rest + name.size, "/");
    if (span_is(name, "..")) {
        drop_component(built);
        return false;
    }
    if (name.size == 0 || span_is(name, "."))
        return false;
    buffer_add_char(built, '/');
    buffer_add(built, name.data, name.size);
    return true;
}

char *path_absolute(struct arena *arena, const char *base, const char *path)
{
    cleanup_buffer struct buffer built = {0};
    start_from(&built, base, path);
    while (*path)
        apply_component(&built, &path);
    return arena_string(arena, built.size ? built.data : "/");
}

/* The first that were met are those that most paths lead through. */
static _Thread_local struct {
    bool is_on;
    size_t count;
    struct span plain[64];
    struct arena arena;
} memo;

void path_remember(bool is_on)
{
    arena_free(&memo.arena);
    memo.count = 0;
    memo.is_on = is_on;
}

static bool is_known_plain(struct span entry)
{
    for (size_t i = 0; i < memo.count; i++) {
        if (span_equal(memo.plain[i], entry))
            return true;
    }
    return false;
}

static void note_plain(struct span entry)
{
    if (memo.is_on && memo.count < COUNT_OF(memo.plain))
        memo.plain[memo.count++] = (struct span){arena_span(&memo.arena, entry), entry.size};
}

/* Returns the link's length, 0 for an entry that is not a link, or -1. */
static ssize_t read_link(struct path_walk *walk, const char *entry, char link[PATH_MAX])
{
    if (walk->proc_self &&
        (string_equal(entry, "/proc/self") || string_equal(entry, "/proc/thread-self")))
        return snprintf(link, PATH_MAX, "%d", walk->proc_self);

    cleanup_buffer struct buffer rooted = {0};
    if (walk->root)
        buffer_printf(&rooted, "%s%s", walk->root, entry);
    struct span whole = span_of(rooted.data ?: entry);
    if (is_known_plain(whole))
        return 0;
    ssize_t length = readlink(whole.data, link, PATH_MAX - 1);
    if (length >= 0) {
        link[length] = '\0';
        return length;
    }
    if (errno == ENOENT || errno == ENOTDIR)
        walk->missing = true;
    else if (errno == EINVAL)
        note_plain(whole);
    else
        return -1;
    return 0;
}

bool path_resolve(struct path_walk *walk, const char *base, const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer built = {0};
    start_from(&built, base, path);
    walk->missing = false;

    int links = 0;
    for (const char *rest = path; *rest;) {
        if (!apply_component(&built, &rest))
            continue;
        char link[PATH_MAX];
        ssize_t length = read_link(walk, built.data, link);
        if (length < 0)
            return fail_errno(err, "cannot follow %s", built.data);
        if (walk->visit)
            walk->visit(&(struct path_step){built.data, length ? link : NULL, !*rest},
                        walk->context);
        if (length == 0)
            continue;
        if (++links > MAX_LINKS) {
            errno = ELOOP;
            return fail_errno(err, "cannot follow %s", path);
        }
        rest = arena_printf(&arena, "%s/%s", link, rest);
        if (link[0] == '/')
            buffer_resize(&built, 0);
        else
            drop_component(&built);
    }
    if (built.size >= sizeof walk->resolved) {
        errno = ENAMETOOLONG;
        return fail_errno(err, "cannot follow %.200s", path);
    }
    snprintf(walk->resolved, sizeof walk->resolved, "%s", built.size ? built.data : "/");
    return true;
}

char *path_expand(struct arena *arena, const char *base, const char *home, const char *path)
{
    bool is_in_home = string_equal(path, "~") || starts_with(path, "~/");
    return is_in_home ? path_absolute(arena, home, path + 1 + strspn(path + 1, "/"))
                      : path_absolute(arena, base, path);
}

const char *path_search_next(struct path_search *search, struct arena *arena)
{
    const char *start = take_pointer(&search->folders);
    if (!start)
        return NULL;
    if (strchr(search->name, '/'))
        return search->name;
    struct span folder = {start, strcspn(start, ":")};
    if (start[folder.size])
        search->folders = span_end(folder) + 1;
    if (!folder.size)
        folder = SPAN(".");
    return arena_printf(arena, "%.*s/%s", SPAN_ARG(folder), search->name);
}

const char *path_find_program(struct arena *arena, const char *base, const char *folders,
                              const char *name)
{
    struct path_search search = {folders, name};
    for (const char *path; (path = path_search_next(&search, arena));) {
        const char *file = *path == '/' ? path : arena_printf(arena, "%s/%s", base, path);
        if (is_regular_file(file) && access(file, X_OK) == 0)
            return path;
    }
    return NULL;
}

const char *path_spell(struct arena *arena, const char *path, const char *workspace,
                       const char *home)
{
    const char *start = ".";
    const char *rest = path_below(path, workspace);
    if (!rest) {
        start = "~";
        rest = path_below(path, home);
    }
    if (!rest)
        return path;
    return *rest ? arena_printf(arena, "%s/%s", start, rest) : start;
}
