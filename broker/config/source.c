#include "broker/config/source.h"

#include "common/file.h"
#include "common/path.h"
#include "common/text/text.h"

const char *source_name(const struct workspace *workspace, const char *path, struct arena *arena)
{
    const char *spelled = workspace_spell(workspace, path, arena);
    cleanup_buffer struct buffer name = {0};
    text_add_printable(&name, span_of(spelled + (starts_with(spelled, "./") ? 2 : 0)),
                       ESCAPE_NEWLINES);
    return arena_span(arena, buffer_span(&name));
}

bool source_read(struct source *source, const struct workspace *workspace, const char *path,
                 enum source_kinds kinds, size_t limit, struct arena *arena, struct error *err)
{
    *source = (struct source){.path = path, .name = source_name(workspace, path, arena)};

    /* The kind, the location and the text all come from one handle, so that a link which is
     * swapped meanwhile cannot make them disagree. */
    cleanup_fd int handle = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0)
        return fail_errno(err, "cannot read %s", source->name);
    bool regular = S_ISREG(status.st_mode);
    if (S_ISDIR(status.st_mode) || (!regular && kinds == FILES_ONLY))
        return fail(err, "cannot read %s: not a regular file", source->name);

    const char *link = arena_printf(arena, "/proc/self/fd/%d", handle);
    char location[PATH_MAX];
    ssize_t length = readlink(link, location, sizeof location);
    if (length < 0)
        return fail(err, "cannot read %s through %s: %s", source->name, link, strerror(errno));
    if (regular && status.st_nlink)
        source->location = arena_span(arena, (struct span){location, length});

    cleanup_fd int fd = open(link, O_RDONLY | O_NOCTTY | O_CLOEXEC | (regular ? O_NONBLOCK : 0));
    if (fd < 0)
        return fail_errno(err, "cannot read %s", source->name);
    cleanup_buffer struct buffer text = {0};
    if (!fd_read_all(fd, limit, &text, err))
        return fail_within(err, "cannot read %s", source->name);
    source->text = (struct span){arena_span(arena, buffer_span(&text)), text.size};
    return true;
}
