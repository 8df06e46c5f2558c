#include "unpack/blobs.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "common/fault.h"
#include "common/file.h"
#include "common/path.h"
#include "unpack/checksum.h"

enum {
    MAX_JSON_BYTES = 4 << 20,
    SHA256_DIGITS = 64,
};

struct blob blob_with_digest(const char *digest, struct arena *arena)
{
    char *path = arena_printf(arena, "blobs/%s", digest);
    char *colon = strchr(path, ':');
    if (colon)
        *colon = '/';
    return (struct blob){path, arena_string(arena, digest)};
}

struct blob blob_at(const char *path, struct arena *arena)
{
    struct span name = span_of(path_name(path));
    span_skip(&name, "sha256:");
    bool is_digest =
        strspn(name.data, "0123456789abcdef") == SHA256_DIGITS &&
        (name.size == SHA256_DIGITS || string_equal(name.data + SHA256_DIGITS, ".json"));
    return (struct blob){arena_string(arena, path),
                         is_digest ? arena_printf(arena, "sha256:%.64s", name.data) : NULL};
}

bool folder_look_for(int folder, const char *name, bool *has, struct error *err)
{
    if (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) < 0)
        return !is_fault(errno) || fail_errno(err, "cannot look for %s", name);
    return *has = true;
}

int blob_open(int folder, struct blob blob, struct error *err)
{
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    cleanup_fd int fd = -1;
    do /* any rename on the machine makes a lookup of ".." ask for that */
        fd = syscall(SYS_openat2, folder, blob.path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN);
    struct stat status;
    if (fd < 0 && errno == ENOENT)
        error_set(err, "it lacks %.200s; save the image again, for this machine's platform",
                  blob.path);
    else if (fd < 0 || fstat(fd, &status) < 0)
        error_set_errno(err, "cannot read %.200s", blob.path);
    else if (!S_ISREG(status.st_mode))
        error_set(err, "%.200s is not a regular file", blob.path);
    else
        return take_fd(&fd);
    return -1;
}

bool blob_verify(int fd, struct blob blob, struct error *err)
{
    cleanup_checksum struct checksum sum = {0};
    if (!blob.digest)
        return true;
    if (!checksum_start(&sum, blob.digest, err))
        return false;
    char chunk[64 << 10];
    ssize_t size;
    for (off_t at = 0; (size = pread(fd, chunk, sizeof chunk, at)) > 0; at += size)
        checksum_add(&sum, (struct span){chunk, size});
    return size == 0 ? checksum_finish(&sum, err) : fail_errno(err, "cannot read it");
}

json_t *blob_read_json(int folder, struct blob blob, struct error *err)
{
    cleanup_fd int fd = blob_open(folder, blob, err);
    cleanup_buffer struct buffer text = {0};
    if (fd < 0)
        return NULL;
    json_t *json = NULL;
    json_error_t fault;
    if (fd_read_all(fd, MAX_JSON_BYTES, &text, err) && blob_verify(fd, blob, err) &&
        !(json = json_loadb(buffer_string(&text), text.size, JSON_ALLOW_NUL, &fault)))
        error_set(err, "line %d: %s", fault.line, fault.text);
    if (!json)
        error_prepend(err, "%.200s", blob.path);
    return json;
}
