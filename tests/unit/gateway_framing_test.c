/* How MCP's two transports are cut into messages. */
#include <sys/param.h>

#include "common/arena.h"
#include "common/text/lines.h"
#include "net-gateway/mcp/events.h"
#include "tests/unit/check.h"

static struct arena arena;

/* Each line in brackets. One that is too long shows the first and last byte that were kept. */
static const char *cut_lines(struct span text, size_t step, size_t limit)
{
    struct lines lines = {limit};
    cleanup_buffer struct buffer out = {0};
    for (size_t at = 0; at < text.size; at += step) {
        queue_add(&lines.waiting, (struct span){text.data + at, MIN(step, text.size - at)});
        for (struct line line; lines_next(&lines, at + step >= text.size, &line);) {
            if (line.start.size)
                buffer_printf(&out, "[%c..%c]", *line.start.data,
                              line.text.data[line.text.size - 1]);
            else
                buffer_printf(&out, "[%.*s]", SPAN_ARG(line.text));
        }
        CHECK(queue_size(&lines.waiting) <= limit + step + 4096);
    }
    lines_free(&lines);
    return arena_string(&arena, buffer_string(&out));
}

/* Each event's data in brackets, and then the id to resume after. */
static const char *cut_events(const char *text, size_t step, size_t limit)
{
    struct events events = {0};
    cleanup_buffer struct buffer out = {0};
    enum event_result result = EVENT_UNFINISHED;
    for (size_t at = 0, size = strlen(text); at < size && result != EVENT_TOO_LONG; at += step) {
        queue_add(&events.waiting, (struct span){text + at, MIN(step, size - at)});
        while ((result = events_next(&events, limit)) == EVENT_WHOLE)
            buffer_printf(&out, "[%s]", buffer_string(&events.data));
    }
    buffer_add_string(&out, result == EVENT_TOO_LONG ? "too long" : buffer_string(&events.last_id));
    events_free(&events);
    return arena_string(&arena, buffer_string(&out));
}

static void check_events(const char *text, const char *expected)
{
    for (size_t step = 1; step <= strlen(text); step++)
        CHECK_STRING(cut_events(text, step, 40), expected);
}

TEST(lines_are_the_same_in_any_pieces)
{
    for (size_t step = 1; step < 12; step++)
        CHECK_STRING(cut_lines(SPAN("ab\n\ncd\r\nlast"), step, 4), "[ab][][cd\r][last]");
}

TEST(a_long_line_keeps_only_its_ends_and_the_next_is_whole)
{
    const char *text = arena_printf(&arena, "a\n<%*s>\nb\n", 100000, "");
    for (size_t step = 1; step < 200000; step *= 7)
        CHECK_STRING(cut_lines(span_of(text), step, 10000), "[a][<..>][b]");
}

TEST(events_take_every_line_ending)
{
    check_events("data: a\n\ndata:b\r\n\r\ndata: c\r\rdata: d\r\n\n", "[a][b][c][d]");
}

TEST(events_join_their_data_and_skip_the_rest)
{
    check_events("\xEF\xBB\xBF"
                 "data: a\n: note\nunknown: b\ndata:  c\n\n",
                 "[a\n c]");
    check_events("event: ping\ndata: a\n\nevent: message\ndata: b\n\ndata: c\n\n", "[][b][c]");
}

TEST(only_a_whole_event_is_one_to_resume_after)
{
    check_events("id: 1\ndata: a\n\nid: 2\ndata: b\n", "[a]1");
    check_events("id: 1\n\nid: \1\n\n", "[][]1");
}

TEST(an_event_past_the_limit_is_refused_before_its_end)
{
    check_events("data: 123456789012345678901234567890123456789012345", "too long");
    check_events("data: 123456789012345678901\ndata: 123456789012345678901\n\n", "too long");
}
