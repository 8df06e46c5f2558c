#include "broker/mcp/pins.h"

#include <sys/file.h>

#include "common/file.h"
#include "common/order.h"

/* A file is a hash of the rest, this, the server's name, a count, and the members of each pin. */
#define FILE_FORMAT "weir pins 1"

enum {
    HASH_DIGITS = 2 * DIGEST_BYTES,
    FILE_NAME_DIGITS = 32,
    LONGEST_NAME = 256,
    MAX_FILE_BYTES = MAX_SERVER_BYTES + (MAX_PINNED_TOOLS + 1) * 1024,
    LOCK_ATTEMPTS = 2000,
    MICROSECONDS_BETWEEN_ATTEMPTS = 5000,
};

static const struct definition no_definition = {"", {""}};

void pin_file_free(struct pin_file *file)
{
    free(file->pins.items);
    arena_free(&file->arena);
    *file = (struct pin_file){0};
}

const char *pins_folder(const struct workspace *workspace, struct arena *arena)
{
    return arena_printf(arena, "%s/pins", workspace->state);
}

static const char *path_of(const struct workspace *workspace, const char *server,
                           struct arena *arena)
{
    return arena_printf(arena, "%s/%s", pins_folder(workspace, arena),
                        digest_hex(arena, span_of(server), FILE_NAME_DIGITS));
}

static const char *short_name(const char *name, struct arena *arena)
{
    if (strlen(name) <= LONGEST_NAME)
        return arena_string(arena, name);
    return arena_printf(arena, "%.*s...%s", LONGEST_NAME, name,
                        digest_hex(arena, span_of(name), HASH_DIGITS));
}

/* Where the pin is, or would be. */
static size_t place_of(const struct pin_file *file, const char *tool)
{
    return LOWER_BOUND(i, file->pins.count, strcmp(file->pins.items[i].tool, tool) < 0);
}

static struct pin *find_pin(const struct pin_file *file, const char *tool)
{
    size_t place = place_of(file, tool);
    bool found = place < file->pins.count && string_equal(file->pins.items[place].tool, tool);
    return found ? &file->pins.items[place] : NULL;
}

enum pin_state pin_state_of(const struct pin_file *file, const char *tool)
{
    cleanup_arena struct arena arena = {0};
    const struct pin *pin = find_pin(file, short_name(tool, &arena));
    if (pin)
        return *pin->pending.hash ? PIN_CHANGED : PIN_FINE;
    return file->pins.count < MAX_PINNED_TOOLS ? PIN_FINE : PIN_NO_ROOM;
}

static struct definition read_definition(struct reader *reader)
{
    const char *hash = reader_string(reader);
    return (struct definition){hash, reader_bytes(reader)};
}

static bool parse(struct pin_file *file, struct span bytes)
{
    struct reader reader = reader_copy(&(struct reader){bytes}, &file->arena);
    const char *hash = reader_string(&reader);
    if (!string_equal(hash, digest_hex(&file->arena, reader.rest, HASH_DIGITS)) ||
        !string_equal(reader_string(&reader), FILE_FORMAT))
        return false;
    file->server = reader_string(&reader);
    for (size_t count = reader_count(&reader); count; count--) {
        struct pin pin = {reader_string(&reader)};
        pin.pinned = read_definition(&reader);
        pin.pending = read_definition(&reader);
        vec_push(&file->pins, pin);
    }
    return reader_finished(&reader);
}

/* A file that does not exist has no pins, and leaves `fd` at -1. */
static bool load(struct pin_file *file, const char *path, int *fd, struct error *err)
{
    *fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*fd < 0 && errno == ENOENT)
        return true;
    cleanup_buffer struct buffer bytes = {0};
    return file_read_opened(*fd, path, MAX_FILE_BYTES, &bytes, err) &&
           (parse(file, buffer_span(&bytes)) ||
            fail(err, "%s is damaged. Remove it, and that server's tools are pinned afresh", path));
}

static void forget(struct cached_pins *cached)
{
    if (cached->path)
        close_fd(&cached->fd);
    cached->path = NULL;
    pin_file_free(&cached->file);
}

void pins_free(struct pins *pins)
{
    for (size_t i = 0; i < COUNT_OF(pins->cache); i++)
        forget(&pins->cache[i]);
}

static bool is_fresh(const struct cached_pins *cached)
{
    struct stat now;
    if (stat(cached->path, &now) < 0)
        return errno == ENOENT && cached->fd < 0;
    return cached->fd >= 0 && same_file(&now, &cached->status) &&
           now.st_size == cached->status.st_size &&
           memcmp(&now.st_ctim, &cached->status.st_ctim, sizeof now.st_ctim) == 0;
}

const struct pin_file *pins_of(struct pins *pins, const char *server, struct error *err)
{
    struct cached_pins *cached = pins->cache, *end = cached + COUNT_OF(pins->cache);
    while (cached < end && !(cached->path && string_equal(cached->file.server, server)))
        cached++;
    if (cached == end)
        cached = &pins->cache[pins->next_to_go++ % COUNT_OF(pins->cache)];
    else if (is_fresh(cached))
        return &cached->file;

    forget(cached);
    struct pin_file *file = &cached->file;
    cached->path = path_of(pins->workspace, server, &file->arena);
    if (!load(file, cached->path, &cached->fd, err)) {
        forget(cached);
        return NULL;
    }
    if (cached->fd >= 0 && fstat(cached->fd, &cached->status) < 0)
        cached->status = (struct stat){0};
    file->server = arena_string(&file->arena, server);
    return file;
}

/* One server's pins, read under the lock. */
struct edit {
    int folder; /* locked */
    const char *path;
    int fd;
    struct pin_file file;
};

static void edit_free(struct edit *edit)
{
    close_fd(&edit->fd);
    close_fd(&edit->folder);
    pin_file_free(&edit->file);
}

static bool begin_edit(struct edit *edit, const struct workspace *workspace, const char *server,
                       struct error *err)
{
    struct arena *arena = &edit->file.arena;
    const char *folder = pins_folder(workspace, arena);
    if (!workspace_create_state(workspace, err) || !make_directories(folder, 0700, err))
        return false;
    if ((edit->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(err, "cannot open %s", folder);
    for (int attempt = 1; flock(edit->folder, LOCK_EX | LOCK_NB) < 0; attempt++) {
        if (errno != EWOULDBLOCK || attempt == LOCK_ATTEMPTS)
            return fail_errno(err, "cannot lock %s", folder);
        usleep(MICROSECONDS_BETWEEN_ATTEMPTS);
    }
    edit->path = path_of(workspace, server, arena);
    bool loaded = load(&edit->file, edit->path, &edit->fd, err);
    edit->file.server = server;
    return loaded;
}

static void put_definition(struct buffer *out, struct definition definition, size_t *room)
{
    bool fits = definition.text.size <= MAX_DEFINITION_BYTES && definition.text.size <= *room;
    *room -= fits ? definition.text.size : 0;
    buffer_put_string(out, definition.hash);
    buffer_put_bytes(out, fits ? definition.text : SPAN(""));
}

static bool finish_edit(struct edit *edit, struct error *err)
{
    cleanup_buffer struct buffer body = {0};
    buffer_put_string(&body, FILE_FORMAT);
    buffer_put_string(&body, edit->file.server);
    buffer_put_int(&body, edit->file.pins.count);
    size_t room = MAX_SERVER_BYTES;
    VEC_EACH (pin, &edit->file.pins) {
        buffer_put_string(&body, pin->tool);
        put_definition(&body, pin->pinned, &room);
        put_definition(&body, pin->pending, &room);
    }
    cleanup_buffer struct buffer bytes = {0};
    buffer_put_string(&bytes, digest_hex(&edit->file.arena, buffer_span(&body), HASH_DIGITS));
    buffer_add(&bytes, body.data, body.size);
    return file_replace(edit->path, 0600, buffer_span(&bytes), err) &&
           (fsync(edit->folder) == 0 || fail_errno(err, "cannot sync %s", edit->path));
}

static bool is_pin_file(const char *name)
{
    return strlen(name) == FILE_NAME_DIGITS;
}

/* Under the lock, any longer name is what a writer left when it was killed. */
static bool check_room(const struct workspace *workspace, bool configured, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *path = pins_folder(workspace, &arena);
    cleanup_dir DIR *folder = opendir(path);
    if (!folder)
        return fail_errno(err, "cannot read %s", path);
    size_t count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        count += is_pin_file(entry->d_name);
        if (strlen(entry->d_name) > FILE_NAME_DIGITS)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    return configured || count < MAX_PINNED_HOSTS ||
           fail(err,
                "this workspace has pinned the tools of %d servers, which is the limit. Name "
                "the server under `mcp` in weir.json, or remove %s",
                MAX_PINNED_HOSTS, path);
}

/* A sighting is a pin that has only `pinned`. */
typedef VEC(struct pin) sightings;

static bool is_news(const struct pin_file *file, const struct pin *seen)
{
    const struct pin *pin = find_pin(file, seen->tool);
    if (!pin)
        return file->pins.count < MAX_PINNED_TOOLS;
    return !string_equal(seen->pinned.hash,
                         *pin->pending.hash ? pin->pending.hash : pin->pinned.hash);
}

static void insert_pin(struct pin_file *file, struct pin pin)
{
    size_t place = place_of(file, pin.tool);
    vec_push(&file->pins, pin);
    struct pin *at = file->pins.items + place;
    memmove(at + 1, at, (file->pins.count - 1 - place) * sizeof *at);
    *at = pin;
}

/* In two passes, so that a tool which is listed twice counts as changed if either one is. */
static void take_in(struct pin_file *file, const sightings *all)
{
    VEC_EACH (seen, all) {
        struct pin *pin = find_pin(file, seen->tool);
        if (pin)
            pin->pending = no_definition;
        else if (file->pins.count < MAX_PINNED_TOOLS)
            insert_pin(file, *seen);
    }
    VEC_EACH (seen, all) {
        struct pin *pin = find_pin(file, seen->tool);
        if (pin && !string_equal(pin->pinned.hash, seen->pinned.hash))
            pin->pending = seen->pinned;
    }
}

bool pins_see(struct pins *pins, const struct mcp_tools *tools, bool configured, struct error *err)
{
    if (strlen(tools->server) > LONGEST_NAME)
        return fail(err, "the server's name is longer than the limit of %d bytes", LONGEST_NAME);
    const struct pin_file *known = pins_of(pins, tools->server, err);
    if (!known)
        return false;
    cleanup_arena struct arena arena = {0};
    cleanup_vec sightings all = {0};
    bool news = false;
    VEC_EACH (tool, tools) {
        struct pin seen = {short_name(tool->name, &arena),
                           {digest_hex(&arena, tool->definition, HASH_DIGITS), tool->definition},
                           no_definition};
        news |= is_news(known, &seen);
        vec_push(&all, seen);
    }
    if (!news)
        return true;

    CLEANUP(edit_free) struct edit edit = {.folder = -1, .fd = -1};
    if (!begin_edit(&edit, pins->workspace, tools->server, err) ||
        !check_room(pins->workspace, configured || edit.fd >= 0, err))
        return false;
    take_in(&edit.file, &all);
    return finish_edit(&edit, err);
}

bool pins_each(const struct workspace *workspace, pin_visitor *visit, void *context,
               struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *path = pins_folder(workspace, &arena);
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort); /* a visit may replace a file */
    if (count < 0)
        return errno == ENOENT || errno == ENOTDIR || fail_errno(err, "cannot read %s", path);
    bool fine = true;
    for (int i = 0; i < count; i++) {
        cleanup_free struct dirent *entry = entries[i];
        cleanup_pin_file struct pin_file file = {.server = ""};
        cleanup_fd int fd = -1;
        if (is_pin_file(entry->d_name))
            fine &= load(&file, arena_printf(&arena, "%s/%s", path, entry->d_name), &fd, err) &&
                    visit(&file, context, err);
    }
    free(entries);
    return fine;
}

bool pins_accept(const struct workspace *workspace, const struct pin_file *shown, struct error *err)
{
    CLEANUP(edit_free) struct edit edit = {.folder = -1, .fd = -1};
    if (!begin_edit(&edit, workspace, shown->server, err))
        return false;
    VEC_EACH (pin, &edit.file.pins) {
        const struct pin *seen = find_pin(shown, pin->tool);
        if (*pin->pending.hash && seen && string_equal(seen->pending.hash, pin->pending.hash))
            *pin = (struct pin){pin->tool, pin->pending, no_definition};
    }
    return finish_edit(&edit, err);
}
