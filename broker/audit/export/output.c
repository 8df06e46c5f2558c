#include "broker/audit/export/output.h"

#include "common/file.h"
#include "common/path.h"
#include "shell-shim/process/inspect.h"

#define SQLITE_MAGIC "SQLite format 3"

static bool is_database(const char *path)
{
    char start[sizeof SQLITE_MAGIC];
    cleanup_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd >= 0 && pread(fd, start, sizeof start, 0) == sizeof start &&
           memcmp(start, SQLITE_MAGIC, sizeof start) == 0;
}

static bool belongs_to_database(const char *path, struct arena *arena)
{
    const char *dash = strrchr(path, '-');
    bool is_companion =
        dash && string_is_among(dash, (const char *[]){"-wal", "-shm", "-journal", NULL});
    return is_database(path) ||
           (is_companion && is_database(arena_span(arena, (struct span){path, dash - path})));
}

/* Any other link is replaced, not followed, since an agent may have left it in its workspace. */
static bool names_stream(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && !S_ISREG(status.st_mode) &&
           (!S_ISLNK(status.st_mode) || starts_with(path, "/proc/") ||
            (starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/")));
}

/* Without a name, it leaves nothing behind a kill. NFS and a few others cannot make such a file. */
static int open_draft(struct output *output, const char *path, struct arena *arena)
{
    const char *folder = arena_printf(arena, "%.*s.", SPAN_ARG(path_folder(path)));
    output->path = path;
    output->draft = arena_printf(arena, "%s/.weir-export-%08x", folder, arc4random());
    int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    fd = open(output->draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    output->is_named = fd >= 0;
    return fd;
}

static bool fail_to_write(const struct output *output, struct error *err)
{
    return fail_errno(err, "cannot write %s", output->name);
}

bool output_open(struct output *output, const char *path, struct arena *arena, struct error *err)
{
    *output = (struct output){stdout, "the export"};
    if (!path || string_equal(path, "-"))
        return true;
    output->name = path;
    bool is_stream = names_stream(path);
    if (!is_stream && belongs_to_database(path, arena))
        return fail(err, "%s belongs to a database, such as a history; name another file", path);
    int fd = is_stream ? open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC)
                       : open_draft(output, path, arena);
    output->stream = fd < 0 ? NULL : fdopen(fd, "w");
    return output->stream || fail_to_write(output, err);
}

bool output_write(struct output *output, struct span bytes, struct error *err)
{
    return fwrite(bytes.data, 1, bytes.size, output->stream) == bytes.size ||
           fail_to_write(output, err);
}

static bool put_in_place(struct output *output)
{
    int fd = fileno(output->stream);
    if (fsync(fd) < 0 || (!output->is_named && linkat(AT_FDCWD, own_fd_path(fd).text, AT_FDCWD,
                                                      output->draft, AT_SYMLINK_FOLLOW) < 0))
        return false;
    output->is_named = rename(output->draft, output->path) < 0;
    return !output->is_named;
}

bool output_finish(struct output *output, struct error *err)
{
    return (fflush(output->stream) == 0 && !ferror(output->stream) &&
            (!output->path || put_in_place(output))) ||
           fail_to_write(output, err);
}

void output_close(struct output *output)
{
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    if (output->is_named)
        unlink(output->draft);
}
