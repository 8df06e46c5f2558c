#include "common/text/lines.h"

#include <sys/param.h>

enum {
    END_BYTES = 4096,
    LARGE_BYTES = 1 << 20,
};

static void skip_middle(struct lines *lines, struct span line)
{
    if (!lines->skipping) {
        buffer_resize(&lines->start, 0);
        buffer_add(&lines->start, line.data, MIN(line.size, END_BYTES));
    }
    lines->skipping = true;
}

ssize_t lines_fill(struct lines *lines, int fd)
{
    struct buffer *bytes = &lines->waiting.bytes;
    size_t room = bytes->size ? QUEUE_FULL : END_BYTES;
    ssize_t got = read(fd, buffer_reserve(bytes, room), room);
    buffer_resize(bytes, bytes->size + MAX(got, 0));
    return got;
}

bool lines_next(struct lines *lines, bool ended, struct line *line)
{
    queue_drop(&lines->waiting, lines->given);
    lines->given = 0;
    struct span text = queue_span(&lines->waiting);
    const char *end = memchr(text.data + lines->searched, '\n', text.size - lines->searched);
    if (end)
        text.size = end - text.data;
    if (text.size > lines->limit)
        skip_middle(lines, text);
    size_t skipped = lines->skipping ? text.size - MIN(text.size, END_BYTES) : 0;
    if (!end && !(ended && text.size)) {
        queue_drop(&lines->waiting, skipped);
        lines->searched = text.size - skipped;
        /* Room that is never touched costs nothing, while growing by steps breaks up huge pages. */
        if (lines->searched > LARGE_BYTES && lines->waiting.bytes.capacity < lines->limit)
            buffer_reserve(&lines->waiting.bytes, lines->limit);
        return false;
    }
    *line = (struct line){span_after(text, skipped),
                          lines->skipping ? buffer_span(&lines->start) : SPAN("")};
    lines->given = text.size + (end != NULL);
    lines->searched = 0;
    lines->skipping = false;
    return true;
}

void lines_free(struct lines *lines)
{
    queue_clear(&lines->waiting);
    buffer_free(&lines->start);
}
