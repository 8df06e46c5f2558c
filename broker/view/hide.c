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

/* One name of a pattern, or its end. */
struct step {
    const char *pattern; /* NULL at the end */
    const char *literal; /* see literal_of */
    const struct step *next;
    bool any_depth;
    bool only_if_there; /* at the end of one that has a plain name below a wildcard */
};

typedef VEC(const struct step *) step_vec;

static const struct step *steps_of(const char *pattern, struct arena *arena)
{
    struct step *first = arena_new(arena, struct step, 1), *step = first;
    bool searches = false;
    for (pattern += strspn(pattern, "/"); *pattern;) {
        step->pattern = arena_span(arena, (struct span){pattern, strcspn(pattern, "/")});
        pattern += strlen(step->pattern);
        pattern += strspn(pattern, "/");
        step->literal = literal_of(step->pattern, arena);
        step->any_depth = string_equal(step->pattern, "**") && *pattern;
        searches |= !step->literal;
        struct step *next = arena_new(arena, struct step, 1);
        next->only_if_there = searches && step->literal;
        step->next = next;
        step = next;
    }
    return first;
}

static bool match(struct view *view, const char *folder, step_vec *steps, struct error *err);

static int order_literals(const void *first, const void *second)
{
    return strcmp((*(const struct step *const *)first)->literal,
                  (*(const struct step *const *)second)->literal);
}

/* Patterns that go on with the same name stay together. */
static bool match_literals(struct view *view, const char *folder, step_vec *steps,
                           struct error *err)
{
    qsort(steps->items, steps->count, sizeof *steps->items, order_literals);
    cleanup_vec step_vec below = {0};
    cleanup_buffer struct buffer path = {0};
    for (size_t i = 0; i < steps->count; below.count = 0) {
        const char *name = steps->items[i]->literal;
        for (; i < steps->count && string_equal(steps->items[i]->literal, name); i++)
            vec_push(&below, steps->items[i]->next);
        buffer_resize(&path, 0);
        buffer_printf(&path, "%s/%s", folder, name);
        if (!match(view, path.data, &below, err))
            return false;
    }
    return true;
}

static bool match_wildcards(struct view *view, const char *folder, step_vec *steps,
                            struct error *err)
{
    CLEANUP(listing_free) struct listing listing = {0};
    if (!list(&listing, folder, err))
        return false;
    for (size_t i = steps->count; i-- > 0;) {
        const struct step *step = steps->items[i];
        if (step->next->pattern || !is_whole_folder(view, folder, &listing, step->pattern))
            continue;
        if (!hide(view, folder, err))
            return false;
        /* The others go on, since a link may lead them out of the folder. */
        steps->items[i] = steps->items[--steps->count];
    }
    cleanup_vec step_vec below = {0};
    VEC_EACH (entry, &listing.entries) {
        const char *name = path_name(entry->path);
        below.count = 0;
        VEC_EACH (step, steps) {
            if ((*step)->any_depth ? entry->is_folder : fnmatch((*step)->pattern, name, 0) == 0)
                vec_push(&below, (*step)->any_depth ? *step : (*step)->next);
        }
        if (below.count && !match(view, entry->path, &below, err))
            return false;
    }
    return true;
}

/* `folder` is "" for the root, and `steps` are what is left of the patterns that lead to it. */
static bool match(struct view *view, const char *folder, step_vec *steps, struct error *err)
{
    cleanup_vec step_vec literals = {0}, wildcards = {0};
    for (size_t i = 0; i < steps->count; i++) {
        const struct step *step = steps->items[i];
        if (step->literal)
            vec_push(&literals, step);
        else if (step->pattern)
            vec_push(&wildcards, step);
        else if ((!step->only_if_there || probe_lstat(folder, &(struct stat){0}) == 0) &&
                 !hide(view, folder, err))
            return false;
        if (step->any_depth)
            vec_push(steps, step->next);
    }
    return (!literals.count || match_literals(view, folder, &literals, err)) &&
           (!wildcards.count || match_wildcards(view, folder, &wildcards, err));
}

bool hide_matches(struct view *view, struct string_list patterns, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_vec step_vec steps = {0};
    VEC_EACH (pattern, &patterns)
        vec_push(&steps, steps_of(*pattern, &arena));
    return match(view, "", &steps, err);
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
