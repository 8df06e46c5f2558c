#include "broker/review/rewind.h"

#include <stdio.h>

#include "broker/review/store.h"
#include "common/file.h"
#include "common/order.h"
#include "common/path.h"

/* The same folder in each tree, or -1 where that has none. */
struct place {
    int merged, upper, wanted, real;
    bool shows_real;  /* now */
    bool should_show; /* by the snapshot */
    int depth;
};

static void place_close(struct place *place)
{
    close_fd(&place->merged);
    close_fd(&place->upper);
    close_fd(&place->wanted);
    close_fd(&place->real);
}

struct rewind {
    string_vec sealed; /* paths that the sandbox cannot change; sorted */
    string_vec pinned; /* those that it cannot remove */
    const char *scratch_name;
    struct buffer path;
    struct error *err;
};

static bool is_among(const string_vec *sorted, const char *path)
{
    return sorted->count &&
           bsearch(&path, sorted->items, sorted->count, sizeof path, order_strings_at);
}

static bool fail_here(struct rewind *rewind)
{
    return fail_errno(rewind->err, "cannot restore %s", rewind->path.data);
}

static bool has(int folder, const char *name, struct stat *status)
{
    return folder >= 0 && fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Whether there is nothing to gain by replacing the entry in `folder` with that in `source`. */
static bool is_same(int folder, int source, const char *name)
{
    struct stat own, other;
    if (!has(folder, name, &own) || !has(source, name, &other) || own.st_mode != other.st_mode ||
        own.st_size != other.st_size || own.st_mtim.tv_sec != other.st_mtim.tv_sec ||
        own.st_mtim.tv_nsec != other.st_mtim.tv_nsec)
        return false;
    if (S_ISLNK(own.st_mode)) {
        char first[PATH_MAX] = "", second[PATH_MAX] = "";
        return readlinkat(folder, name, first, PATH_MAX - 1) > 0 &&
               readlinkat(source, name, second, PATH_MAX - 1) > 0 && string_equal(first, second);
    }
    return !S_ISREG(own.st_mode) || layer_has_same_bytes(folder, source, name);
}

/* By way of another name, so that a program which is running or reading keeps its file. */
static bool put_entry(struct rewind *rewind, const struct place *place, int source,
                      const char *name)
{
    struct stat status;
    int holder =
        has(place->upper, name, &status) || !place->shows_real ? place->upper : place->real;
    if (is_same(holder, source, name))
        return true;
    if (layer_copy_entry(source, name, place->merged, rewind->scratch_name) &&
        renameat(place->merged, rewind->scratch_name, place->merged, name) == 0)
        return true;
    int code = errno;
    unlinkat(place->merged, rewind->scratch_name, 0);
    errno = code;
    return fail_here(rewind);
}

static bool rewind_folder(struct rewind *rewind, const struct place *place);

/* `source` has the folder as it should be, or is -1 to have it emptied. */
static bool descend(struct rewind *rewind, const struct place *place, int source, const char *name)
{
    CLEANUP(place_close) struct place inner = {-1, -1, -1, -1, .depth = place->depth + 1};
    if ((inner.merged = layer_open_folder(place->merged, name)) < 0)
        return fail_here(rewind);
    inner.upper = layer_open_folder(place->upper, name);
    inner.wanted = layer_open_folder(source < 0 ? -1 : place->wanted, name);
    inner.real = layer_open_folder(place->real, name);
    if (inner.real < 0 && errno == EMFILE)
        return fail_here(rewind);
    inner.shows_real = place->shows_real && inner.real >= 0 && !layer_is_opaque(inner.upper);
    inner.should_show =
        source >= 0 && place->should_show && inner.real >= 0 && !layer_is_opaque(inner.wanted);
    return rewind_folder(rewind, &inner);
}

static bool remove_folder(struct rewind *rewind, const struct place *place, const char *name)
{
    if (place->depth >= LAYER_MOST_DEPTH)
        remove_tree_as_is(place->merged, name);
    else if (!descend(rewind, place, -1, name))
        return false;
    return is_among(&rewind->pinned, rewind->path.data) ||
           unlinkat(place->merged, name, AT_REMOVEDIR) == 0 || errno == ENOENT || fail_here(rewind);
}

static bool rewind_entry(struct rewind *rewind, const struct place *place, const char *name)
{
    struct stat wanted, present;
    int source = -1;
    if (has(place->wanted, name, &wanted))
        source = layer_is_whiteout(&wanted) ? -1 : place->wanted;
    else if (place->should_show && has(place->real, name, &wanted))
        source = place->real;
    bool wants_folder = source >= 0 && S_ISDIR(wanted.st_mode);
    bool exists = has(place->merged, name, &present);
    bool is_folder = exists && S_ISDIR(present.st_mode);
    if (is_folder && !wants_folder && !remove_folder(rewind, place, name))
        return false;
    if (is_among(&rewind->pinned, rewind->path.data) && !(is_folder && wants_folder))
        return true;
    if (source >= 0 && !wants_folder)
        return put_entry(rewind, place, source, name);
    if (exists && !is_folder && unlinkat(place->merged, name, 0) < 0 && errno != ENOENT)
        return fail_here(rewind);
    if (wants_folder && !is_folder && mkdirat(place->merged, name, 0700) < 0)
        return fail_here(rewind);
    return !wants_folder || descend(rewind, place, source, name);
}

/* Its times are left: by those, a microVM's guest tells that it must list the folder again. */
static bool rewind_mode(const struct place *place)
{
    struct stat wanted, present;
    int source = place->wanted >= 0 || !place->should_show ? place->wanted : place->real;
    return source < 0 || (fstat(source, &wanted) == 0 && fstat(place->merged, &present) == 0 &&
                          (wanted.st_mode == present.st_mode ||
                           fchmod(place->merged, wanted.st_mode & 07777) == 0));
}

/* What neither the upper folder nor the snapshot has is not visited. */
static bool rewind_folder(struct rewind *rewind, const struct place *place)
{
    cleanup_arena struct arena arena = {0};
    cleanup_vec string_vec names = {0};
    if (!layer_add_names(place->upper, &names, &arena) ||
        !layer_add_names(place->wanted, &names, &arena) ||
        (place->shows_real != place->should_show && !layer_add_names(place->real, &names, &arena)))
        return fail_here(rewind);
    layer_sort_names(&names);
    size_t length = rewind->path.size;
    VEC_EACH (name, &names) {
        buffer_printf(&rewind->path, "/%s", *name);
        if (!is_among(&rewind->sealed, rewind->path.data) && !rewind_entry(rewind, place, *name))
            return false;
        buffer_resize(&rewind->path, length);
    }
    return rewind_mode(place) || fail_here(rewind);
}

/* To replace an entry from out here would take the sandbox's mount off it. */
static void find_guarded(struct rewind *rewind, const struct plan *plan)
{
    VEC_EACH (guard, &plan->guards)
        vec_push(guard->kind == GUARD_PIN ? &rewind->pinned : &rewind->sealed, guard->path);
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind <= MOUNT_PRIVATE)
            vec_push(mount->kind == MOUNT_WRITE ? &rewind->pinned : &rewind->sealed, mount->path);
    }
    sort_strings(&rewind->pinned);
    sort_strings(&rewind->sealed);
}

static bool rewind_layers(const struct tenancy *tenancy, const struct snapshot *snapshot,
                          struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct rewind rewind = {.scratch_name = arena_printf(&arena, ".weir-%s", tenancy->tree),
                            .err = err};
    find_guarded(&rewind, tenancy->plan);
    bool done = true;
    for (size_t i = 0; done && i < tenancy->overlay.count; i++) {
        const struct review_layer *layer = &tenancy->review.layers.items[i];
        cleanup_fd int upper = layer_open_folder(AT_FDCWD, layer->upper);
        cleanup_fd int wanted =
            layer_open_folder(AT_FDCWD, arena_printf(&arena, "%s/%zu", snapshot->folder, i));
        struct place top = {tenancy->overlay.layers[i].merged, upper, wanted,
                            tenancy->overlay.layers[i].real,   true,  true};
        buffer_resize(&rewind.path, 0);
        buffer_add_string(&rewind.path, layer->real);
        done = upper >= 0 && wanted >= 0 ? rewind_folder(&rewind, &top) : fail_here(&rewind);
    }
    buffer_free(&rewind.path);
    free(rewind.sealed.items);
    free(rewind.pinned.items);
    return done;
}

bool rewind_to(struct tenancy *tenancy, const struct review *review,
               const struct snapshot *snapshot, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *mark = review_path(review, REVIEW_RESTORING, &arena);
    if (!review_renew_tree(review, tenancy->tree, err) ||
        !file_replace(mark, 0600, span_of(snapshot->label), err))
        return false;
    tenancy->was_rewound = true;
    /* A local server's session has gone on deciding, for files that were neither old nor new. */
    bool done =
        rewind_layers(tenancy, snapshot, err) && review_renew_tree(review, tenancy->tree, err);
    unlink(mark);
    if (!done)
        error_append(err, ". Some files have been restored. End any program that is writing there, "
                          "and restore again");
    return done;
}

static void drop_copies(int upper, int real, int depth)
{
    cleanup_dir DIR *listing =
        real < 0 || depth > LAYER_MOST_DEPTH || layer_is_opaque(upper) ? NULL : layer_list(upper);
    for (const char *name; listing && (name = next_name(listing));) {
        cleanup_fd int inner = layer_open_folder(upper, name);
        cleanup_fd int inner_real = inner < 0 ? -1 : layer_open_folder(real, name);
        if (inner >= 0)
            drop_copies(inner, inner_real, depth + 1);
        else if (is_same(upper, real, name))
            unlinkat(upper, name, 0);
    }
}

void rewind_drop_copies(const struct review *review)
{
    VEC_EACH (layer, &review->layers) {
        cleanup_fd int upper = layer_open_folder(AT_FDCWD, layer->upper);
        cleanup_fd int real = layer_open_folder(AT_FDCWD, layer->real);
        drop_copies(upper, real, 0);
    }
}
