#include "broker/audit/export/cursor.h"

#include <stdio.h>
#include <sys/file.h>

#include "broker/config/json.h"
#include "common/file.h"
#include "common/text.h"

#define ENDING ".json"

enum {
    NAME_DIGITS = 32,
    MOST_BYTES = 1 << 16,
};

static const char *folder_of(const char *state_root, const char *history, struct arena *arena)
{
    cleanup_free char *real = realpath(history, NULL);
    return arena_printf(arena, "%s/exports/%s", state_root,
                        digest_hex(arena, span_of(real ?: history), NAME_DIGITS));
}

bool cursor_open(struct cursor *cursor, const char *state_root, const char *history,
                 const char *key, const char *destination, struct arena *arena, struct error *err)
{
    const char *folder = folder_of(state_root, history, arena);
    const char *stem =
        arena_printf(arena, "%s/%s", folder, digest_hex(arena, span_of(key), NAME_DIGITS));
    *cursor = (struct cursor){arena_printf(arena, "%s" ENDING, stem), -1, -1,
                              .place.destination = text_from_bytes(arena, destination)};
    if (!make_directories(folder, 0700, err))
        return false;
    cursor->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cursor->lock = open(arena_printf(arena, "%s.lock", stem), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (cursor->folder >= 0 && cursor->lock >= 0 && flock(cursor->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return fail(err, "another `weir log export` is sending %s to %s; let it end, or stop it",
                    history, destination);
    return fail_errno(err, "cannot keep a cursor in %s", folder);
}

/* A missing file is a cursor at the start. */
static bool read_place(const char *path, struct cursor_place *place, struct arena *arena,
                       struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    *place = (struct cursor_place){.destination = ""};
    if (!file_read(AT_FDCWD, path, MOST_BYTES, &text, err))
        return err->code == ENOENT;
    cleanup_json json_t *json = json_loadb(buffer_string(&text), text.size, 0, NULL);
    json_int_t seq;
    const char *hash, *destination;
    if (json_unpack(json, "{s:I,s:s,s:s}", "seq", &seq, "hash", &hash, "destination",
                    &destination) < 0 ||
        seq < 0)
        return fail(err, "the cursor %s is damaged; remove it, and all is sent again", path);
    *place = (struct cursor_place){seq, .destination = arena_string(arena, destination)};
    snprintf(place->hash, sizeof place->hash, "%s", hash);
    return true;
}

bool cursor_load(struct cursor *cursor, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *destination = cursor->place.destination;
    bool loaded = read_place(cursor->path, &cursor->place, &arena, err);
    cursor->place.destination = destination;
    return loaded;
}

bool cursor_save(struct cursor *cursor, struct error *err)
{
    const struct cursor_place *place = &cursor->place;
    cleanup_json json_t *json = json_pack("{s:I,s:s,s:s}", "seq", (json_int_t)place->seq, "hash",
                                          place->hash, "destination", place->destination);
    cleanup_free char *text = json_dumps(json, 0);
    return file_replace(cursor->path, 0600, span_of(text ?: ""), err) &&
           (fsync(cursor->folder) == 0 || fail_errno(err, "cannot write %s", cursor->path));
}

bool cursor_remove(struct cursor *cursor, struct error *err)
{
    return unlink(cursor->path) == 0 || fail_errno(err, "cannot remove %s", cursor->path);
}

void cursor_close(struct cursor *cursor)
{
    if (!cursor->path)
        return;
    close_fd(&cursor->lock);
    close_fd(&cursor->folder);
}

bool cursors_furthest_behind(const char *state_root, const char *history,
                             struct cursor_place *place, struct arena *arena, struct error *err)
{
    *place = (struct cursor_place){INT64_MAX, .destination = ""};
    const char *folder = folder_of(state_root, history, arena);
    cleanup_dir DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || fail_errno(err, "cannot list the cursors in %s", folder);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct cursor_place found;
        if (!string_equal(strrchr(entry->d_name, '.') ?: "", ENDING))
            continue;
        if (!read_place(arena_printf(arena, "%s/%s", folder, entry->d_name), &found, arena, err))
            return false;
        if (found.seq < place->seq)
            *place = found;
    }
    return true;
}
