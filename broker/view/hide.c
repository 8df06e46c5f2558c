#include "broker/view/hide.h"

#include <fnmatch.h>

#include "broker/probe.h"
#include "common/file.h"
#include "common/path.h"

/* Each hidden entry takes a mount. Past this many, a folder with nothing else in it is hidden
 * whole. */
enum {
    MANY_ENTRIES = 256
};

struct entry {
    const char *path;
    bool is_folder; /* and not a link to one */
    bool is_link;   /* false if the file system does not say */
};

struct listing {
    struct arena arena;
    VEC(struct entry) entries;
};

static void listing_free(struct listing *listing)
{
    arena_free(&listing->arena);
    free(listing->entries.items);
}

/* A folder that the sandbox could not get into either counts as empty. Its owner always could. */
static bool list(struct listing *listing, const char *folder, struct error *err)
{
    cleanup_dir DIR *dir = opendir(*folder ? folder : "/");
    struct stat status;
    if (!dir)
        return errno == ENOENT || errno == ENOTDIR ||
               (errno == EACCES && access(folder, X_OK) < 0 && stat(folder, &status) == 0 &&
                status.st_uid != geteuid()) ||
               fail_errno(err, "cannot look for files to hide in %s", folder);
    for (const struct dirent *item; (item = probe_next_entry(dir));) {
        const char *path = arena_printf(&listing->arena, "%s/%s", folder, item->d_name);
        bool is_folder =
            item->d_type == DT_DIR || (item->d_type == DT_UNKNOWN &&
                                       probe_lstat(path, &status) == 0 && S_ISDIR(status.st_mode));
        vec_push(&listing->entries, (struct entry){path, is_folder, item->d_type == DT_LNK});
    }
    return true;
}

static bool hide(struct view *view, const char *path, struct error *err)
{
    /* A loop of links leads to nothing that could be read. */
    return view_guard(view, GUARD_HIDE, path, NULL, err) || err->code == ELOOP;
}

/* The name that a pattern without wildcards stands for, or NULL. */
static const char *literal_of(const char *pattern, struct arena *arena)
{
    char *name = arena_string(arena, pattern);
    char *end = name;
    for (; *pattern; pattern++) {
        if (strchr("*?[", *pattern))
            return NULL;
        pattern += *pattern == '\\' && pattern[1];
        *end++ = *pattern;
    }
    *end = '\0';
    return name;
}

static bool is_whole_folder(const struct view *view, const char *folder,
                            const struct listing *listing, const char *pattern)
{
    VEC_EACH (entry, &listing->entries) {
        if (fnmatch(pattern, path_name(entry->path), 0) != 0)
            return false;
    }
    return listing->entries.count > MANY_ENTRIES && !string_equal(folder, view->workspace->root);
}

/* `folder` is "" for the root. Below `**`, a plain name is hidden only where it exists. */
static bool match(struct view *view, const char *folder, const char *rest, bool searching,
                  struct error *err)
{
    rest += strspn(rest, "/");
    if (!*rest)
        return (searching && probe_lstat(folder, &(struct stat){0}) < 0) || hide(view, folder, err);

    CLEANUP(listing_free) struct listing listing = {0};
    const char *pattern = arena_span(&listing.arena, (struct span){rest, strcspn(rest, "/")});
    const char *after = rest + strlen(pattern);
    bool is_last = !after[strspn(after, "/")];
    const char *name = literal_of(pattern, &listing.arena);
    if (name)
        return match(view, arena_printf(&listing.arena, "%s/%s", folder, name), after, searching,
                     err);
    if (!list(&listing, folder, err))
        return false;
    if (is_last && is_whole_folder(view, folder, &listing, pattern))
        return hide(view, folder, err);

    bool any_depth = string_equal(pattern, "**") && !is_last;
    if (any_depth && !match(view, folder, after, true, err))
        return false;
    VEC_EACH (entry, &listing.entries) {
        bool wanted =
            any_depth ? entry->is_folder : fnmatch(pattern, path_name(entry->path), 0) == 0;
        if (wanted && !match(view, entry->path, any_depth ? rest : after, !is_last, err))
            return false;
    }
    return true;
}

bool hide_matches(struct view *view, const char *pattern, struct error *err)
{
    return match(view, "", pattern, false, err);
}

/* A grant of its own is not the system's. */
static bool is_searched(const struct view *view, const char *path)
{
    const struct plan_mount *mount = view ? plan_mount_of(&view->plan, path) : NULL;
    return !view || (mount && !string_equal(mount->path, path)) || view_image_path(view, path);
}

bool private_search_add(struct private_search *search, const char *folder, int depth,
                        struct error *err)
{
    vec_push(&search->folders, arena_string(search->arena, folder));
    file_add_version(AT_FDCWD, folder, &search->versions);
    CLEANUP(listing_free) struct listing listing = {0};
    if (!list(&listing, folder, err))
        return err->code == EACCES && geteuid() != 0;
    VEC_EACH (entry, &listing.entries) {
        struct stat status;
        if (entry->is_link || probe_lstat(entry->path, &status) < 0 ||
            !is_searched(search->view, entry->path))
            continue;
        if (!(status.st_mode & (entry->is_folder ? S_IXOTH : S_IROTH)))
            vec_push(&search->found, arena_string(search->arena, entry->path));
        else if (entry->is_folder && depth > 1 &&
                 !private_search_add(search, entry->path, depth - 1, err))
            return false;
    }
    return probes_were_sound(err); /* now, since the result may be kept */
}

void private_search_free(struct private_search *search)
{
    free(search->found.items);
    free(search->folders.items);
    buffer_free(&search->versions);
}

bool hide_private_files(struct view *view, const char *folder, int depth, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    CLEANUP(private_search_free) struct private_search search = {&arena, view};
    if (!private_search_add(&search, folder, depth, err))
        return false;
    VEC_EACH (path, &search.found) {
        if (!hide(view, *path, err))
            return false;
    }
    return true;
}
