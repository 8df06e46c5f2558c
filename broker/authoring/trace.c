#include "broker/authoring/trace.h"

#include <jansson.h>

#include "common/fault.h"
#include "common/file.h"
#include "common/text/text.h"
#include "policy-lang/trace/player.h"

enum {
    READ_BYTES = 64 << 10
};

struct stream {
    struct trace_player *player;
    enum trace_format format;
    struct buffer unread; /* the start of a line */
    struct buffer out;
};

static void stream_free(struct stream *stream)
{
    trace_player_free(stream->player);
    buffer_free(&stream->unread);
    buffer_free(&stream->out);
}

static json_t *json_texts(const char *const *texts, size_t count, struct arena *arena)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_string(text_from_bytes(arena, texts[i])));
    return array;
}

static void add_json(struct buffer *out, const struct trace_verdict *verdict, struct arena *arena)
{
    static const char *const outcomes[] = {
        [TRACE_ALLOW] = "allow", [TRACE_DENY] = "deny", [TRACE_REJECTED] = "rejected"};
    json_t *numbers = json_array();
    const char **ids = arena_new(arena, const char *, verdict->rule_count);
    for (size_t i = 0; i < verdict->rule_count; i++) {
        json_array_append_new(numbers, json_integer((json_int_t)verdict->rule_numbers[i]));
        ids[i] = verdict->rules[i]->id;
    }
    json_t *time_point = verdict->outcome == TRACE_REJECTED
                             ? json_null()
                             : json_integer((json_int_t)verdict->time_point);
    json_auto_t *object = json_pack(
        "{sI sI so ss so so so}", "timestamp", (json_int_t)verdict->seconds, "event",
        (json_int_t)verdict->event, "time_point", time_point, "verdict", outcomes[verdict->outcome],
        "rules", numbers, "ids", json_texts(ids, verdict->rule_count, arena), "errors",
        json_texts(verdict->errors, verdict->error_count, arena));
    cleanup_free char *text = json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!text)
        exit_out_of_memory(); /* every string is UTF-8 */
    buffer_add_string(out, text);
    buffer_add_char(out, '\n');
}

static bool take_line(struct stream *stream, struct span line, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct trace_verdict verdict;
    if (!trace_player_take(stream->player, line, &verdict, &arena, err))
        return false;
    if (stream->format == TRACE_AS_TEXT)
        trace_verdict_print(&stream->out, &verdict);
    else if (verdict.outcome != TRACE_NO_VERDICT)
        add_json(&stream->out, &verdict, &arena);
    return true;
}

/* `added` more bytes have been read, or none at the end. */
static bool take_lines(struct stream *stream, size_t added, struct error *err)
{
    struct buffer *unread = &stream->unread;
    struct span rest = buffer_span(unread), line;
    const char *last = memrchr(rest.data + rest.size - added, '\n', added);
    while (last && rest.data <= last) {
        span_cut(&rest, '\n', &line);
        if (!take_line(stream, line, err))
            return false;
    }
    if (!added || rest.size > TRACE_MAX_LINE_BYTES)
        return take_line(stream, rest, err);
    if (last)
        memmove(unread->data, rest.data, rest.size);
    buffer_resize(unread, rest.size);
    return true;
}

bool trace_replay(const struct policy *policy, const char *path, enum trace_format format,
                  struct error *err)
{
    bool piped = string_equal(path, "-");
    const char *name = piped ? "(standard input)" : path;
    cleanup_fd int fd = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot read %s", name);
    CLEANUP(stream_free) struct stream stream = {trace_player_new(policy, name), format};
    for (;;) {
        char *room = buffer_reserve(&stream.unread, READ_BYTES);
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, room, READ_BYTES));
        if (size < 0)
            return fail_errno(err, "cannot read %s", name);
        buffer_resize(&stream.unread, stream.unread.size + size);
        bool taken = take_lines(&stream, size, err);
        if (!fd_write_all(STDOUT_FILENO, buffer_span(&stream.out), err))
            return fail_within(err, "cannot print the verdicts");
        if (!taken || !size)
            return taken;
        buffer_resize(&stream.out, 0);
    }
}
