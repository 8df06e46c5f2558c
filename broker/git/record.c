#include "broker/git/record.h"

#include <sys/file.h>

#include "broker/git/files.h"
#include "broker/git/layout.h"

#define RECORD_PREFIX "git-session-"
#define RECORD_TEMPLATE RECORD_PREFIX "XXXXXX"

enum {
    RECORD_FORMAT = 1,
    RECORD_LIMIT = 1 << 30,
};

/* A record is its format, then items that each start with one of these, up to ITEM_END. */
enum item {
    ITEM_END,
    ITEM_PLACE,
    ITEM_FOLDER,
    ITEM_POINTER,
    ITEM_CONFIG,
};

static void put_item(struct buffer *out, enum item kind, const char *path)
{
    buffer_put_int(out, kind);
    buffer_put_string(out, path);
}

static void encode(const struct git_record *record, struct buffer *out)
{
    buffer_put_int(out, RECORD_FORMAT);
    VEC_EACH (place, &record->reach.places) {
        put_item(out, ITEM_PLACE, place->path);
        buffer_put_int(out, place->writable);
    }
    VEC_EACH (folder, &record->guarded_folders)
        put_item(out, ITEM_FOLDER, *folder);
    VEC_EACH (pointer, &record->pointers) {
        put_item(out, ITEM_POINTER, pointer->entry);
        buffer_put_string(out, pointer->target);
    }
    VEC_EACH (config, &record->configs) {
        put_item(out, ITEM_CONFIG, config->entry);
        buffer_put_string(out, config->file);
        buffer_put_bytes(out, config->text);
        buffer_put_int(out, config->redirected);
        buffer_put_bytes(out, config->copy_text);
    }
    buffer_put_int(out, ITEM_END);
}

/* The record points into `bytes`. */
static bool decode(struct git_record *record, struct span bytes)
{
    struct reader reader = {bytes};
    if (reader_int(&reader) != RECORD_FORMAT)
        return false;
    for (int64_t kind; (kind = reader_int(&reader)) != ITEM_END;) {
        const char *path = reader_string(&reader);
        if (kind == ITEM_PLACE) {
            vec_push(&record->reach.places, (struct git_place){path, reader_int(&reader)});
        } else if (kind == ITEM_FOLDER) {
            vec_push(&record->guarded_folders, path);
        } else if (kind == ITEM_POINTER) {
            vec_push(&record->pointers, (struct git_pointer){path, reader_string(&reader)});
        } else {
            struct git_known_config config = {path, reader_string(&reader)};
            config.text = reader_bytes(&reader);
            config.redirected = reader_int(&reader);
            config.copy_text = reader_bytes(&reader);
            vec_push(&record->configs, config);
        }
    }
    return reader_finished(&reader);
}

static void set_path(struct git_record *record, const char *path)
{
    record->path = path;
    record->copies = arena_printf(record->arena, "%s.copies", path);
}

/* Only the holder of a record's lock removes it, so a file that is still there is ours. */
static bool is_still_there(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 || status.st_nlink > 0;
}

static bool create_locked(struct git_record *record, const char *state, struct error *err)
{
    /* Until it is locked, another session may take the file for abandoned. */
    do {
        char *path = arena_printf(record->arena, "%s/" RECORD_TEMPLATE, state);
        close_fd(&record->lock);
        if ((record->lock = mkostemp(path, O_CLOEXEC)) < 0)
            return fail_errno(err, "cannot create a file in %s", state);
        set_path(record, path);
        if (TEMP_FAILURE_RETRY(flock(record->lock, LOCK_EX)) < 0)
            return fail_errno(err, "cannot lock %s", path);
    } while (!is_still_there(record->lock));
    return true;
}

const char *git_record_copy_name(const struct git_record *record,
                                 const struct git_known_config *config)
{
    return arena_printf(record->arena, "config-%td", config - record->configs.items);
}

static bool write_copies(const struct git_record *record, struct error *err)
{
    VEC_EACH (config, &record->configs) {
        if (!config->redirected)
            continue;
        const char *copy =
            git_join(record->arena, record->copies, git_record_copy_name(record, config));
        if (!make_directories(record->copies, 0700, err) ||
            !file_write(AT_FDCWD, copy, O_CREAT | O_EXCL, 0600, config->copy_text, err))
            return false;
    }
    return true;
}

bool git_record_save(struct git_record *record, const struct workspace *workspace,
                     struct error *err)
{
    cleanup_buffer struct buffer bytes = {0};
    encode(record, &bytes);
    /* The copies come first: a complete record vouches for them. */
    return workspace_create_state(workspace, err) && create_locked(record, workspace->state, err) &&
           write_copies(record, err) &&
           (fd_write_all(record->lock, buffer_span(&bytes), err) ||
            fail_within(err, "%s", record->path));
}

void git_record_discard(struct git_record *record)
{
    if (record->path) {
        git_remove_tree(AT_FDCWD, record->copies);
        unlink(record->path);
    }
    close_fd(&record->lock);
    free(record->reach.places.items);
    free(record->guarded_folders.items);
    free(record->pointers.items);
    free(record->configs.items);
}

static void finish_if_abandoned(const struct workspace *workspace, const char *name,
                                void (*finish)(const struct git_record *record))
{
    cleanup_arena struct arena arena = {0};
    const char *path = git_join(&arena, workspace->state, name);
    cleanup_fd int lock = open(path, O_RDWR | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0 || !is_still_there(lock))
        return;

    struct git_record record = {.arena = &arena, .root = workspace->root, .lock = take_fd(&lock)};
    set_path(&record, path);
    cleanup_buffer struct buffer bytes = {0};
    struct error ignored;
    /* An incomplete record is of a session that never started. */
    if (fd_read_all(record.lock, RECORD_LIMIT, &bytes, &ignored) &&
        decode(&record, buffer_span(&bytes)))
        finish(&record);
    git_record_discard(&record);
}

void git_record_each_abandoned(const struct workspace *workspace,
                               void (*finish)(const struct git_record *record))
{
    cleanup_dir DIR *state = opendir(workspace->state);
    for (const struct dirent *entry; state && (entry = readdir(state));) {
        if (starts_with(entry->d_name, RECORD_PREFIX) &&
            strlen(entry->d_name) == strlen(RECORD_TEMPLATE))
            finish_if_abandoned(workspace, entry->d_name, finish);
    }
}
