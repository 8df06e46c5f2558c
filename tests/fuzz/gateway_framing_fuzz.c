/* Lines and server-sent events are the same whole as in pieces, whose size is the first byte. */
#include <sys/param.h>

#include "common/text/lines.h"
#include "net-gateway/mcp/events.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_part(struct buffer *out, struct span part)
{
    buffer_printf(out, "%zu:", part.size);
    buffer_add(out, part.data, part.size);
}

static void cut(struct span text, size_t step, struct buffer *of_lines, struct buffer *of_events)
{
    struct lines lines = {.limit = 100};
    struct events events = {0};
    for (size_t at = 0; at < text.size; at += step) {
        struct span piece = {text.data + at, MIN(step, text.size - at)};
        queue_add(&lines.waiting, piece);
        queue_add(&events.waiting, piece);
        for (struct line line; lines_next(&lines, at + step >= text.size, &line);) {
            require(!memchr(line.text.data, '\n', line.text.size));
            add_part(of_lines, line.start.size ? SPAN("long") : line.text);
        }
        while (events_next(&events, SIZE_MAX) == EVENT_WHOLE) {
            require(!strpbrk(buffer_string(&events.last_id), "\r\n"));
            add_part(of_events, buffer_span(&events.data));
            add_part(of_events, buffer_span(&events.fields));
        }
    }
    lines_free(&lines);
    events_free(&events);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct span text = {(const char *)data + 1, size - 1};
    cleanup_buffer struct buffer lines = {0}, lines_in_pieces = {0};
    cleanup_buffer struct buffer events = {0}, events_in_pieces = {0};
    cut(text, text.size, &lines, &events);
    cut(text, 1 + data[0], &lines_in_pieces, &events_in_pieces);
    require(span_equal(buffer_span(&lines), buffer_span(&lines_in_pieces)) &&
            span_equal(buffer_span(&events), buffer_span(&events_in_pieces)));
    return 0;
}
