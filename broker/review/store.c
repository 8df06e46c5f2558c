#include "broker/review/store.h"

#include <stdio.h>
#include <sys/file.h>

#include "broker/api/wire.h"
#include "broker/probe.h"
#include "broker/random.h"
#include "broker/review/durability.h"
#include "broker/review/snapshots.h"
#include "broker/session/registry.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/text.h"

#define DISCARDED ".discarded-" /* no name starts so */

enum {
    MOST_ABOUT_BYTES = 1 << 16,
    BLANK_KEPT_SECONDS = 7 * 24 * 3600,
};

static const char *folder_of(const char *state_root, const char *name, struct arena *arena)
{
    return arena_printf(arena, "%s/" REVIEWS_FOLDER "/%s", state_root, name);
}

const char *review_path(const struct review *review, const char *file, struct arena *arena)
{
    return arena_printf(arena, "%s/%s", review->folder, file);
}

bool review_has(const struct review *review, const char *file)
{
    cleanup_arena struct arena arena = {0};
    return probe_access(review_path(review, file, &arena), F_OK) == 0;
}

void review_add_layer(struct review *review, const char *real, struct arena *arena)
{
    const char *upper =
        arena_printf(arena, "%s/" REVIEW_LAYERS "/%zu", review->folder, review->layers.count);
    vec_push(&review->layers, (struct review_layer){arena_string(arena, real), upper});
}

void review_add_layers(struct review *review, const struct workspace *workspace,
                       struct arena *arena)
{
    review_add_layer(review, workspace->root, arena);
    if (workspace->reviewed_git)
        review_add_layer(review, workspace->reviewed_git, arena);
}

static bool load(struct review *review, struct arena *arena, struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    if (!file_read(AT_FDCWD, review_path(review, REVIEW_ABOUT, arena), MOST_ABOUT_BYTES, &bytes,
                   err))
        return false;
    struct reader reader = {buffer_span(&bytes)};
    review->began.tv_sec = reader_int(&reader);
    review->began.tv_nsec = reader_int(&reader);
    while (reader.rest.size && !reader.failed)
        review_add_layer(review, reader_string(&reader), arena);
    return (!reader.failed && review->layers.count) ||
           fail(err, "the review %s is damaged. Its files are in %s; remove that to free the name",
                review->name, review->folder);
}

bool review_save(const struct review *review, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer bytes = {0};
    buffer_put_int(&bytes, review->began.tv_sec);
    buffer_put_int(&bytes, review->began.tv_nsec);
    VEC_EACH (layer, &review->layers) {
        buffer_put_string(&bytes, layer->real);
        if (!make_directories(layer->upper, 0700, err))
            return false;
    }
    return file_replace(review_path(review, REVIEW_ABOUT, &arena), 0600, buffer_span(&bytes), err);
}

bool review_renew_tree(const struct review *review, char *tree, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *digits = random_hex(REVIEW_TREE_DIGITS, "the tree's name", &arena, err);
    if (!digits ||
        !file_replace(review_path(review, REVIEW_TREE, &arena), 0600, span_of(digits), err))
        return false;
    if (tree)
        memcpy(tree, digits, REVIEW_TREE_DIGITS);
    return true;
}

static bool lock_within_a_second(int fd, int kind)
{
    enum {
        TRIES = 200,
        PAUSE_MICROSECONDS = 5000,
    };
    for (int i = 0; i < TRIES; i++, usleep(PAUSE_MICROSECONDS)) {
        if (flock(fd, kind | LOCK_NB) == 0)
            return true;
    }
    return false;
}

static bool take_lock(const struct review *review, enum patience patience, struct error *err)
{
    if (lock_within_a_second(review->lock, LOCK_EX))
        return true;
    if (patience == FAIL_IF_LOCKED) {
        error_set(err, "another command is working on the review %s; try again when it has ended",
                  review->name);
        err->code = EBUSY;
        return false;
    }
    report("waiting for another command that is working on the review %s", review->name);
    return TEMP_FAILURE_RETRY(flock(review->lock, LOCK_EX)) == 0 ||
           fail_errno(err, "cannot lock %s", review->folder);
}

/* Fails with ENOENT also if the review was discarded while this waited. */
static bool lock_folder(struct review *review, enum patience patience, struct error *err)
{
    struct stat held, named;
    close_fd(&review->lock);
    if ((review->lock = open(review->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(err, "cannot open %s", review->folder);
    if (!take_lock(review, patience, err))
        return false;
    errno = ENOENT;
    if (fstat(review->lock, &held) < 0 || stat(review->folder, &named) < 0 ||
        !same_file(&held, &named))
        return fail_errno(err, "cannot open %s", review->folder);
    return true;
}

/* A session that is killed gives up its name a moment before its review. */
static void find_session(struct review *review, bool may_have_name)
{
    cleanup_fd int running = openat(review->lock, REVIEW_RUNNING, O_RDONLY | O_CLOEXEC);
    review->is_running = running >= 0 && flock(running, LOCK_SH | LOCK_NB) < 0 &&
                         (may_have_name || !lock_within_a_second(running, LOCK_SH));
}

static bool explain_absence(const char *state_root, const char *name, struct arena *arena,
                            struct error *err)
{
    struct suggestion nearest = {.word = span_of(name)};
    cleanup_dir DIR *listing = opendir(folder_of(state_root, "", arena));
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        if (!string_equal(item->d_name, name) && review_is_pending(state_root, item->d_name))
            suggestion_offer(&nearest, span_of(arena_string(arena, item->d_name)));
    }
    cleanup_json json_t *session = registry_find(state_root, name);
    error_set(err, "there is no review named %s", name);
    if (session && registry_entry_is_alive(session))
        error_append(err, ": that session was started without --review, so it works on the real "
                          "files");
    else if (nearest.best.size)
        error_append(err, "; did you mean %.*s?", SPAN_ARG(nearest.best));
    else
        error_append(err, "; `weir session list` shows those that there are");
    err->code = ENOENT;
    return false;
}

bool review_lock(struct review *review, const char *state_root, const char *name,
                 enum patience patience, struct arena *arena, struct error *err)
{
    *review = (struct review){name, folder_of(state_root, name, arena), .lock = -1};
    if (!registry_check_name(name, err))
        return false;
    if (lock_folder(review, patience, err) && load(review, arena, err)) {
        cleanup_json json_t *session = registry_find(state_root, name);
        find_session(review, session && registry_entry_is_alive(session));
        return true;
    }
    review_close(review);
    return err->code == ENOENT && explain_absence(state_root, name, arena, err);
}

bool review_open(struct review *review, const struct workspace *surroundings, const char *name,
                 struct arena *arena, struct error *err)
{
    if (!review_lock(review, surroundings->state_root, name, WAIT_FOR_LOCK, arena, err))
        return false;
    if (!review->is_running)
        durability_settle(review); /* its session may have been killed */
    if (review->is_running || snapshot_finish_restoring(review, err))
        return true;
    review_close(review);
    return false;
}

static bool is_empty(const struct review *review)
{
    cleanup_dir DIR *listing = opendir(review->folder);
    int count = 0;
    while (listing && readdir(listing))
        count++;
    return count <= 2;
}

bool review_claim(struct review *review, const char *state_root, const char *name,
                  struct arena *arena, struct error *err)
{
    *review = (struct review){name, folder_of(state_root, name, arena), .lock = -1};
    while (registry_check_name(name, err) && make_directories(review->folder, 0700, err)) {
        if (!lock_folder(review, WAIT_FOR_LOCK, err)) {
            if (err->code == ENOENT)
                continue;
            return false;
        }
        find_session(review, false);
        if (load(review, arena, err))
            return true;
        if (err->code != ENOENT)
            return false;
        if (is_empty(review))
            return true;
        if (!review_remove(review, err)) /* what an interrupted start or fork has left */
            return false;
    }
    return false;
}

void review_close(struct review *review)
{
    if (review->folder) /* all zeroes is closed too */
        close_fd(&review->lock);
    free(review->layers.items);
    review->layers.items = NULL;
    review->layers.count = review->layers.capacity = 0;
}

bool review_make_blank(const struct review *review, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *spare = review_path(review, "spare", &arena);
    remove_tree(spare);
    for (size_t i = 0; i < review->layers.count; i++) {
        if (!make_directories(arena_printf(&arena, "%s/%zu", spare, i), 0700, err))
            return false;
    }
    if (renameat2(AT_FDCWD, spare, review->lock, REVIEW_LAYERS, RENAME_EXCHANGE) < 0)
        return fail_errno(err, "cannot empty the review %s", review->name);
    unlinkat(review->lock, REVIEW_BASELINE, 0);
    remove_tree(spare);
    return file_write(review->lock, REVIEW_BLANK, O_CREAT | O_TRUNC, 0600, SPAN(""), err);
}

bool review_remove(const struct review *review, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    char *aside =
        arena_printf(&arena, "%s/" DISCARDED "XXXXXX", path_parent(&arena, review->folder));
    if (!mkdtemp(aside)) {
        /* The disk may be full, which is a good reason to discard. */
        if (unlinkat(review->lock, REVIEW_ABOUT, 0) < 0 && errno != ENOENT)
            return fail_errno(err, "cannot remove %s", review->folder);
        remove_tree(review->folder);
        return access(review->folder, F_OK) < 0 || fail(err, "cannot remove %s", review->folder);
    }
    if (rename(review->folder, aside) < 0)
        return fail_errno(err, "cannot remove %s", review->folder);
    remove_tree(aside);
    return true;
}

bool review_is_pending(const char *state_root, const char *name)
{
    cleanup_arena struct arena arena = {0};
    const struct review review = {name, folder_of(state_root, name, &arena)};
    return name[0] != '.' && review_has(&review, REVIEW_ABOUT) &&
           !review_has(&review, REVIEW_BLANK);
}

/* Removes it if it has long been blank, or if whoever was making or discarding it has died. */
static void sweep(struct review *review)
{
    struct stat blank;
    struct error ignored;
    review->lock = open(review->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (review->lock < 0 || flock(review->lock, LOCK_EX | LOCK_NB) < 0)
        return;
    bool is_stale = fstatat(review->lock, REVIEW_BLANK, &blank, 0) == 0
                        ? time(NULL) - blank.st_mtime > BLANK_KEPT_SECONDS
                        : !review_has(review, REVIEW_ABOUT);
    if (starts_with(review->name, DISCARDED))
        remove_tree(review->folder);
    else if (is_stale)
        (void)!review_remove(review, &ignored);
}

/* The entry of that name, which is made in its place if there is none. */
static json_t *entry_named(json_t *entries, const char *name)
{
    size_t i;
    json_t *entry;
    json_array_foreach (entries, i, entry) {
        int order = strcmp(json_string_value(json_object_get(entry, "name")), name);
        if (order == 0)
            return entry;
        if (order > 0)
            break;
    }
    entry = json_pack("{s:o,s:s,s:n,s:n}", "name", wire_from_text(name), "state", "stopped", "log",
                      "error");
    json_array_insert_new(entries, i, entry);
    return entry;
}

static void describe(const struct review *review, json_t *entry)
{
    char began[32];
    struct tm parts;
    strftime(began, sizeof began, "%FT%TZ", gmtime_r(&review->began.tv_sec, &parts));
    cleanup_json json_t *facts =
        json_pack("{s:b,s:o,s:s}", "review", true, "workspace",
                  wire_from_text(review->layers.items[0].real), "started", began);
    json_object_update_missing(entry, facts);
}

void review_add_to_list(const char *state_root, json_t *entries)
{
    cleanup_arena struct arena arena = {0};
    cleanup_dir DIR *listing = opendir(folder_of(state_root, "", &arena));
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        const char *name = item->d_name;
        CLEANUP(review_close)
        struct review review = {name, folder_of(state_root, name, &arena), .lock = -1};
        struct error ignored;
        if (name[0] == '.' && !starts_with(name, DISCARDED))
            continue;
        if (!review_is_pending(state_root, name))
            sweep(&review);
        else if (load(&review, &arena, &ignored))
            describe(&review, entry_named(entries, name));
    }
}
