#include "broker/audit/export/cursor.h"

#include <stdio.h>
#include <sys/file.h>

#include "broker/config/json.h"
#include "common/file.h"
#include "common/text/text.h"

#define ENDING ".json"

enum {
    NAME_DIGITS = 16,
    MOST_BYTES = 1 << 16,
};

static const char *name_for(const char *text, struct arena *arena)
{
    return digest_hex(arena, span_of(text), NAME_DIGITS);
}

static const char *folder_of(const char *state_root, const char *history, struct arena *arena)
{
    cleanup_free char *real = realpath(history, NULL);
    return arena_printf(arena, "%s/exports/%s", state_root, name_for(real ?: history, arena));
}

/* A missing file is a new cursor. */
static bool load(struct cursor *cursor, struct arena *arena, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    cursor->pruned = -1;
    if (!file_read(AT_FDCWD, cursor->path, MOST_BYTES, &text, err))
        return err->code == ENOENT;
    cleanup_json json_t *json = json_loadb(buffer_string(&text), text.size, 0, NULL);
    json_int_t seq, owed, pruned;
    const char *hash, *destination;
    if (json_unpack(json, "{s:I,s:s,s:I,s:I,s:s}", "seq", &seq, "hash", &hash, "owed", &owed,
                    "pruned", &pruned, "destination", &destination) < 0 ||
        seq < 0 || owed < 0 || owed > seq)
        return fail(err, "the cursor %s is damaged; remove it, and all is sent again",
                    cursor->path);
    cursor->destination = arena_string(arena, destination);
    cursor->sent.seq = seq;
    cursor->owed = owed;
    cursor->pruned = pruned;
    snprintf(cursor->sent.hash, sizeof cursor->sent.hash, "%s", hash);
    return true;
}

static bool lock(struct cursor *cursor, const char *history, struct arena *arena, struct error *err)
{
    cursor->lock =
        open(arena_printf(arena, "%s.lock", cursor->path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (cursor->lock >= 0 && flock(cursor->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return fail(err, "another `weir log export` is sending %s to %s; let it end, or stop it",
                    history, cursor->destination);
    return fail_errno(err, "cannot lock the cursor %s", cursor->path);
}

bool cursor_open(struct cursor *cursor, const char *state_root, const char *history,
                 const char *destination, const char *filters, struct arena *arena,
                 struct error *err)
{
    const char *folder = folder_of(state_root, history, arena);
    *cursor = (struct cursor){arena_printf(arena, "%s/%s-%s" ENDING, folder,
                                           name_for(destination, arena), name_for(filters, arena)),
                              -1, text_from_bytes(arena, destination)};
    return (make_directories(folder, 0700, err) ||
            fail_within(err, "cannot keep track of what is sent")) &&
           lock(cursor, history, arena, err) && load(cursor, arena, err);
}

/* A power cut may undo the rename. Some events then go twice, and none is lost. */
bool cursor_save(const struct cursor *cursor, struct error *err)
{
    cleanup_json json_t *json =
        json_pack("{s:I,s:s,s:I,s:I,s:s}", "seq", (json_int_t)cursor->sent.seq, "hash",
                  cursor->sent.hash, "owed", (json_int_t)cursor->owed, "pruned",
                  (json_int_t)cursor->pruned, "destination", cursor->destination);
    cleanup_free char *text = json_dumps(json, 0);
    return file_replace(cursor->path, 0600, span_of(text ?: ""), err);
}

void cursor_close(struct cursor *cursor)
{
    if (take_pointer(&cursor->path))
        close_fd(&cursor->lock);
}

static bool list_cursors(const char *state_root, const char *history, const char *prefix,
                         string_vec *paths, struct arena *arena, struct error *err)
{
    const char *folder = folder_of(state_root, history, arena);
    cleanup_dir DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || fail_errno(err, "cannot list the cursors in %s", folder);
    for (const char *name; (name = next_name(listing));) {
        if (starts_with(name, prefix) && string_equal(strrchr(name, '.') ?: "", ENDING))
            vec_push(paths, arena_printf(arena, "%s/%s", folder, name));
    }
    return errno == 0 || fail_errno(err, "cannot list the cursors in %s", folder);
}

bool cursors_remove(const char *state_root, const char *history, const char *destination,
                    size_t *count, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_vec string_vec paths = {0};
    if (!list_cursors(state_root, history, name_for(destination, &arena), &paths, &arena, err))
        return false;
    VEC_EACH (path, &paths) {
        CLEANUP(cursor_close) struct cursor cursor = {*path, -1, destination};
        if (!lock(&cursor, history, &arena, err))
            return false;
        if (unlink(*path) < 0)
            return fail_errno(err, "cannot remove %s", *path);
    }
    *count += paths.count;
    return true;
}

bool cursors_furthest_behind(const char *state_root, const char *history,
                             struct cursor_place *place, struct arena *arena, struct error *err)
{
    *place = (struct cursor_place){INT64_MAX, ""};
    cleanup_vec string_vec paths = {0};
    if (!list_cursors(state_root, history, "", &paths, arena, err))
        return false;
    VEC_EACH (path, &paths) {
        struct cursor cursor = {*path};
        if (!load(&cursor, arena, err))
            return false;
        int64_t seq = cursor.owed ? cursor.owed - 1 : cursor.sent.seq;
        if (cursor.destination && seq < place->seq)
            *place = (struct cursor_place){seq, cursor.destination};
    }
    return true;
}
