#include "broker/session/registry.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "broker/api/wire.h"
#include "broker/history/encoding.h"
#include "common/file.h"
#include "common/order.h"
#include "common/text/text.h"

#define INFO "info.json"
#define LOG "log"
#define ENDED "ended" /* holds the failure, if there was one. A killed session leaves none */
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define NAME_CHARACTERS LETTERS_AND_DIGITS "._-"

enum {
    MOST_NAME_BYTES = 64,
    MOST_FILE_BYTES = 4 << 20,
    KEPT_SECONDS = 7 * 24 * 3600,
};

/* While it is open, no other process makes, probes or removes an entry. */
struct registry {
    struct arena arena;
    const char *path;
    DIR *listing;
};

static void registry_close(struct registry *registry)
{
    close_dir(&registry->listing);
    arena_free(&registry->arena);
}

#define cleanup_registry CLEANUP(registry_close)

static bool registry_open(struct registry *registry, const char *state_root, struct error *err)
{
    registry->path = arena_printf(&registry->arena, "%s/" REGISTRY_FOLDER, state_root);
    struct stat status;
    if (!(registry->listing = opendir(registry->path)) ||
        fstat(dirfd(registry->listing), &status) < 0)
        return fail_errno(err, "cannot open %s", registry->path);
    if (status.st_uid != geteuid())
        return fail(err, "%s belongs to another user; set XDG_STATE_HOME to a folder of your own",
                    registry->path);
    return TEMP_FAILURE_RETRY(flock(dirfd(registry->listing), LOCK_EX)) == 0 ||
           fail_errno(err, "cannot lock %s", registry->path);
}

static bool is_name(const char *name)
{
    size_t length = strlen(name);
    return strspn(name, LETTERS_AND_DIGITS) && strspn(name, NAME_CHARACTERS) == length &&
           length <= MOST_NAME_BYTES;
}

bool registry_check_name_of(const char *what, const char *name, struct error *err)
{
    return is_name(name) ||
           fail(err,
                "'%.100s' cannot name a %s: use up to %d ASCII letters, digits, '.', '_' and "
                "'-', with a letter or digit first",
                name, what, MOST_NAME_BYTES);
}

/* For a caller to whom any failure means that there is no such session. */
static bool open_for(struct registry *registry, const char *state_root, const char *name)
{
    struct error ignored;
    return is_name(name) && registry_open(registry, state_root, &ignored);
}

static const char *next_session(struct registry *registry)
{
    for (const struct dirent *item; (item = readdir(registry->listing));) {
        if (is_name(item->d_name))
            return arena_string(&registry->arena, item->d_name);
    }
    return NULL;
}

static const char *path_of(struct registry *registry, const char *name, const char *file)
{
    return arena_printf(&registry->arena, "%s/%s/%s", registry->path, name, file);
}

static int open_entry(const struct registry *registry, const char *name)
{
    return openat(dirfd(registry->listing), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool is_alive(int entry)
{
    return flock(entry, LOCK_SH | LOCK_NB) < 0;
}

static bool has_log(int entry)
{
    struct stat status;
    return fstatat(entry, LOG, &status, 0) == 0 && status.st_size > 0;
}

static void forget(struct registry *registry, const char *name)
{
    remove_tree(path_of(registry, name, ""));
}

/* Removing a killed session's socket also starts its week. */
static void sweep(struct registry *registry)
{
    for (const char *name; (name = next_session(registry));) {
        cleanup_fd int entry = open_entry(registry, name);
        struct stat status;
        if (entry >= 0 && !is_alive(entry) && unlinkat(entry, REGISTRY_SOCKET, 0) < 0 &&
            fstat(entry, &status) == 0 && time(NULL) - status.st_mtime > KEPT_SECONDS)
            forget(registry, name);
    }
    rewinddir(registry->listing);
}

/* The real path may be too long for an address. */
static struct sockaddr_un address_in(int entry)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" REGISTRY_SOCKET, entry);
    return address;
}

/* bind gives the socket's own mode to its file. */
static int listen_in(int entry)
{
    struct sockaddr_un address = address_in(entry);
    cleanup_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listens = fd >= 0 && fchmod(fd, 0600) == 0 &&
                   bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                   listen(fd, SOMAXCONN) == 0;
    return listens ? take_fd(&fd) : -1;
}

static const char *make_up_name(struct registry *registry, const char *hint, struct arena *arena)
{
    hint += strcspn(hint, LETTERS_AND_DIGITS);
    int length = (int)strspn(hint, NAME_CHARACTERS);
    uint32_t number = getpid();
    TEMP_FAILURE_RETRY(getrandom(&number, sizeof number, 0));
    for (;; number++) {
        const char *name = arena_printf(arena, "%.*s-%06x", length && length < 32 ? length : 32,
                                        length ? hint : "session", number & 0xFFFFFF);
        if (faccessat(dirfd(registry->listing), name, F_OK, 0) < 0)
            return name;
    }
}

static bool clear_name(struct registry *registry, const char *name, struct error *err)
{
    cleanup_fd int entry = open_entry(registry, name);
    if (entry >= 0 && is_alive(entry)) {
        error_set(err,
                  "a session named %s is running already; end it with `weir session stop %s`, or "
                  "choose another name",
                  name, name);
        err->code = EEXIST;
        return false;
    }
    if (entry >= 0)
        forget(registry, name);
    return true;
}

bool registry_claim(struct registration *claim, const char *state_root, const char *name,
                    const char *hint, struct arena *arena, struct error *err)
{
    cleanup_registry struct registry registry = {0};
    if (name && !registry_check_name(name, err))
        return false;
    if (!make_directories(arena_printf(arena, "%s/" REGISTRY_FOLDER, state_root), 0700, err)) {
        error_append(err, ". Set XDG_STATE_HOME to a folder that you can write");
        return false;
    }
    if (!registry_open(&registry, state_root, err))
        return false;
    sweep(&registry);
    name = name ?: make_up_name(&registry, hint, arena);
    if (!clear_name(&registry, name, err))
        return false;
    const char *socket_path = arena_string(arena, path_of(&registry, name, REGISTRY_SOCKET));
    cleanup_fd int entry =
        mkdirat(dirfd(registry.listing), name, 0700) < 0 ? -1 : open_entry(&registry, name);
    int listener = entry < 0 || flock(entry, LOCK_EX | LOCK_NB) < 0 ? -1 : listen_in(entry);
    if (listener < 0) {
        error_set(err, "cannot create %s: %s", socket_path, strerror(errno));
        if (entry >= 0)
            forget(&registry, name);
        return false;
    }
    *claim = (struct registration){state_root, name, socket_path, take_fd(&entry), listener};
    return true;
}

bool registry_publish(const struct registration *claim, json_t *info, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    encode_json(&text, info);
    if (!file_write(claim->folder, INFO ".new", O_CREAT | O_TRUNC, 0600, buffer_span(&text), err))
        return fail_within(err, "cannot register the session");
    return renameat(claim->folder, INFO ".new", claim->folder, INFO) == 0 ||
           fail_errno(err, "cannot register the session");
}

int registry_open_log(const struct registration *claim, struct error *err)
{
    int log = openat(claim->folder, LOG, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        error_set_errno(err, "cannot create the log of the session");
    return log;
}

void registry_release(struct registration *claim, const char *failure)
{
    cleanup_registry struct registry registry = {0};
    struct error ignored;
    struct stat own, named;
    /* The folder may have been removed by hand, and its name taken by another session. */
    bool has_name =
        registry_open(&registry, claim->state_root, &ignored) && fstat(claim->folder, &own) == 0 &&
        fstatat(dirfd(registry.listing), claim->name, &named, 0) == 0 && same_file(&own, &named);
    unlinkat(claim->folder, REGISTRY_SOCKET, 0);
    bool tells = (failure || has_log(claim->folder)) &&
                 file_write(claim->folder, ENDED, O_CREAT, 0600, span_of(failure ?: ""), &ignored);
    if (has_name && !tells)
        forget(&registry, claim->name);
    close_fd(&claim->listener);
    close_fd(&claim->folder);
}

/* NULL if there is no such entry. */
static json_t *describe(struct registry *registry, const char *name)
{
    cleanup_fd int entry = open_entry(registry, name);
    if (entry < 0)
        return NULL;
    struct error ignored;
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer failure = {0};
    cleanup_json json_t *info = file_read(entry, INFO, MOST_FILE_BYTES, &text, &ignored)
                                    ? wire_parse(buffer_span(&text), &ignored)
                                    : NULL;
    const char *state = "killed";
    if (is_alive(entry))
        state = info ? "running" : "starting";
    else if (file_read(entry, ENDED, MOST_FILE_BYTES, &failure, &ignored))
        state = failure.size ? "failed" : "stopped";
    json_t *described =
        json_pack("{s:s,s:s,s:o?,s:o?}", "name", name, "state", state, "log",
                  has_log(entry) ? wire_from_text(path_of(registry, name, LOG)) : NULL, "error",
                  failure.size ? wire_from_text(failure.data) : NULL);
    json_object_update_missing(described, info);
    return described;
}

static const char *member(json_t *entry, const char *key)
{
    return json_string_value(json_object_get(entry, key));
}

bool registry_entry_is_alive(json_t *entry)
{
    return string_is_among(member(entry, "state"), (const char *[]){"starting", "running", NULL});
}

static void explain_unknown(struct registry *registry, const char *name, struct error *err)
{
    struct suggestion nearest = {.word = span_of(name)};
    for (const char *other; registry->listing && (other = next_session(registry));) {
        cleanup_fd int entry = open_entry(registry, other);
        if (entry >= 0 && is_alive(entry))
            suggestion_offer(&nearest, span_of(other));
    }
    error_set(err, "there is no session named %s", name);
    if (nearest.best.size)
        error_append(err, "; did you mean %.*s?", SPAN_ARG(nearest.best));
    else
        error_append(err, "; `weir session start --name %s` starts one", name);
}

void registry_explain_end(json_t *entry, struct error *err)
{
    const char *name = member(entry, "name"), *state = member(entry, "state");
    if (registry_entry_is_alive(entry))
        error_set(err, "the session %s is ending", name);
    else if (member(entry, "error"))
        error_set(err, "the session %s has failed: %s", name, member(entry, "error"));
    else
        error_set(err, "the session %s was %s; `weir session start --name %s` starts a new one",
                  name, state, name);
    if (member(entry, "log"))
        error_append(err, "\nWhat it reported is in %s", member(entry, "log"));
}

static int connect_in(const char *state_root, const char *name)
{
    cleanup_buffer struct buffer path = {0};
    buffer_printf(&path, "%s/" REGISTRY_FOLDER "/%s", state_root, name);
    cleanup_fd int entry = open(path.data, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int fd = entry < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_in(entry);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0)
        return -1;
    return take_fd(&fd);
}

int registry_connect(const char *state_root, const char *name, struct error *err)
{
    if (!registry_check_name(name, err))
        return -1;
    int fd = connect_in(state_root, name);
    if (fd >= 0)
        return fd;
    /* Again under the lock, in case the name was just being taken. */
    cleanup_registry struct registry registry = {0};
    if (!registry_open(&registry, state_root, err) && err->code != ENOENT)
        return -1;
    if (registry.listing && (fd = connect_in(state_root, name)) >= 0)
        return fd;
    if (registry.listing && errno != ENOENT && errno != ECONNREFUSED) {
        error_set_errno(err, "cannot connect to the session %s", name);
        return -1;
    }
    cleanup_json json_t *entry = registry.listing ? describe(&registry, name) : NULL;
    if (entry)
        registry_explain_end(entry, err);
    else
        explain_unknown(&registry, name, err);
    err->code = ENOENT;
    return -1;
}

json_t *registry_list(const char *state_root, struct error *err)
{
    cleanup_registry struct registry registry = {0};
    if (!registry_open(&registry, state_root, err))
        return err->code == ENOENT ? json_array() : NULL;
    sweep(&registry);
    cleanup_vec string_vec names = {0};
    for (const char *name; (name = next_session(&registry));)
        vec_push(&names, name);
    sort_strings(&names);
    json_t *entries = json_array();
    VEC_EACH (name, &names)
        json_array_append_new(entries, describe(&registry, *name));
    return entries;
}

json_t *registry_find(const char *state_root, const char *name)
{
    cleanup_registry struct registry registry = {0};
    return open_for(&registry, state_root, name) ? describe(&registry, name) : NULL;
}

static bool is_taken(const char *state_root, const char *name)
{
    cleanup_registry struct registry registry = {0};
    cleanup_fd int entry = open_for(&registry, state_root, name) ? open_entry(&registry, name) : -1;
    return entry >= 0 && is_alive(entry);
}

/* A process that is being killed closes its listener a moment after its other sockets. */
static bool has_successor(const char *state_root, const char *name)
{
    enum {
        DYING_MILLISECONDS = 1000
    };
    cleanup_fd int socket = connect_in(state_root, name);
    return socket >= 0 && poll(&(struct pollfd){socket}, 1, DYING_MILLISECONDS) == 0;
}

/* Waiting in flock would make it seem alive to others, for the moment that this had the lock. */
bool registry_await_end(const char *state_root, const char *name)
{
    enum {
        PAUSE_MICROSECONDS = 5000
    };
    bool waited = false;
    for (; is_taken(state_root, name) && !has_successor(state_root, name); waited = true)
        usleep(PAUSE_MICROSECONDS);
    return waited;
}

json_t *registry_collect(const char *state_root, const char *name, struct buffer *log)
{
    cleanup_registry struct registry registry = {0};
    struct error ignored;
    cleanup_json json_t *entry =
        open_for(&registry, state_root, name) ? describe(&registry, name) : NULL;
    if (!entry || registry_entry_is_alive(entry))
        return NULL;
    if (!member(entry, "log") ||
        file_read(AT_FDCWD, path_of(&registry, name, LOG), MOST_FILE_BYTES, log, &ignored))
        forget(&registry, name);
    return take_pointer(&entry);
}
