#include "broker/git/record.h"

#include <sys/file.h>

#include "broker/git/files.h"
#include "broker/git/layout.h"
#include "common/file.h"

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
    return !reader.failed; /* the end of a longer record may follow */
}

/* Records lie in numbered slots, which are reused: creating and removing files would take a fifth
 * of a short session's time. Returns false with errno ENOENT past the last, or EWOULDBLOCK if in
 * use. */
static bool claim_slot(struct git_record *record, const char *state, int slot, int flags)
{
    const char *path = arena_printf(record->arena, "%s/git-session-%d", state, slot);
    cleanup_fd int lock = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return false;
    record->path = path;
    record->copies = arena_printf(record->arena, "%s.copies", path);
    record->lock = take_fd(&lock);
    return true;
}

/* An empty slot is an empty file, or starts with a zero in place of the format. */
static bool holds_record(int slot)
{
    char first;
    return pread(slot, &first, 1, 0) == 1 && first != 0;
}

static bool claim_empty_slot(struct git_record *record, const char *state, struct error *err)
{
    for (int slot = 0;; slot++) {
        if (claim_slot(record, state, slot, O_CREAT) && !holds_record(record->lock))
            return true;
        if (record->lock < 0 && errno != EWOULDBLOCK)
            return fail_errno(err, "cannot create a file in %s", state);
        close_fd(&record->lock);
    }
}

const char *git_record_copy_name(const struct git_record *record,
                                 const struct git_known_config *config)
{
    return arena_printf(record->arena, "config-%td", config - record->configs.items);
}

/* Whether the slot's last session left exactly the copies that this one needs. */
static bool copies_are_ready(const struct git_record *record)
{
    struct error ignored;
    cleanup_dir DIR *folder = git_list_folder(record->copies, &ignored);
    if (!folder)
        return false;
    size_t unexplained = 0;
    while (next_entry(folder))
        unexplained++;
    VEC_EACH (config, &record->configs) {
        if (!config->redirected)
            continue;
        cleanup_buffer struct buffer text = {0};
        cleanup_fd int copy = git_open_plain(dirfd(folder), git_record_copy_name(record, config),
                                             O_RDWR, config->copy_text.size, &text, &ignored);
        if (copy < 0 || !span_equal(buffer_span(&text), config->copy_text))
            return false;
        unexplained--;
    }
    return unexplained == 0;
}

static bool write_copies(const struct git_record *record, struct error *err)
{
    if (copies_are_ready(record))
        return true;
    git_remove_tree(AT_FDCWD, record->copies);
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
    return workspace_create_state(workspace, err) &&
           claim_empty_slot(record, workspace_records(workspace), err) &&
           write_copies(record, err) &&
           (fd_write_all(record->lock, buffer_span(&bytes), err) ||
            fail_within(err, "%s", record->path));
}

void git_record_discard(struct git_record *record)
{
    if (record->lock >= 0 && pwrite(record->lock, "", 1, 0) != 1)
        report("cannot clear %s: %s", record->path, strerror(errno));
    close_fd(&record->lock);
    free(record->reach.places.items);
    free(record->guarded_folders.items);
    free(record->pointers.items);
    free(record->configs.items);
}

void git_record_each_abandoned(const struct workspace *workspace,
                               void (*finish)(const struct git_record *record))
{
    for (int slot = 0;; slot++) {
        cleanup_arena struct arena arena = {0};
        struct git_record record = {.arena = &arena, .root = workspace->root, .lock = -1};
        if (!claim_slot(&record, workspace_records(workspace), slot, 0)) {
            if (errno != EWOULDBLOCK)
                return;
            continue;
        }
        cleanup_buffer struct buffer bytes = {0};
        struct error ignored;
        if (!holds_record(record.lock))
            close_fd(&record.lock);
        else if (fd_read_all(record.lock, RECORD_LIMIT, &bytes, &ignored) &&
                 decode(&record, buffer_span(&bytes)))
            finish(&record);
        git_record_discard(&record);
    }
}
