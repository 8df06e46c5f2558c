#include "common/messages/protocol.h"

bool read_plain(struct reader *payload, void *field, size_t size)
{
    struct span bytes = reader_bytes(payload);
    if (bytes.size == size)
        memcpy(field, bytes.data, size);
    else
        payload->failed = true;
    return !payload->failed;
}

void put_strings(struct buffer *out, const char *const *strings, size_t count)
{
    buffer_put_int(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_put_string(out, strings[i]);
}

const char **read_strings(struct reader *payload, size_t *count, struct arena *arena)
{
    *count = reader_count(payload);
    const char **strings = arena_new(arena, const char *, *count + 1);
    for (size_t i = 0; i < *count; i++)
        strings[i] = reader_string(payload);
    return strings;
}

void exec_request_put(struct buffer *out, const struct exec_request *request)
{
    buffer_put_int(out, request->ticket);
    buffer_put_int(out, request->parent);
    buffer_put_int(out, request->run);
    buffer_put_string(out, request->unverified);
    buffer_put_string(out, request->path);
    buffer_put_string(out, request->installed_as);
    buffer_put_string(out, request->called_as);
    buffer_put_string(out, request->cwd);
    buffer_put_int(out, request->interprets);
    buffer_put_int(out, request->interpreted_argument);
    put_strings(out, request->argv, request->argc);
    put_strings(out, request->interpreter.words, request->interpreter.word_count);
    if (request->interpreter.word_count) {
        buffer_put_string(out, request->interpreter.path);
        buffer_put_string(out, request->interpreter.installed_as);
    }
}

bool exec_request_read(struct reader *payload, struct exec_request *request, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    request->ticket = reader_int(&copy);
    request->parent = reader_int(&copy);
    request->run = reader_int(&copy);
    request->unverified = reader_string(&copy);
    request->path = reader_string(&copy);
    request->installed_as = reader_string(&copy);
    request->called_as = reader_string(&copy);
    request->cwd = reader_string(&copy);
    request->interprets = reader_int(&copy);
    request->interpreted_argument = reader_int(&copy);
    request->argv = read_strings(&copy, &request->argc, arena);
    request->interpreter.words = read_strings(&copy, &request->interpreter.word_count, arena);
    if (request->interpreter.word_count) {
        request->interpreter.path = reader_string(&copy);
        request->interpreter.installed_as = reader_string(&copy);
    }
    return reader_finished(&copy) && request->interpreted_argument < request->argc;
}

void put_numbers_and_text(struct buffer *payload, const int64_t *numbers, size_t count,
                          const char *text)
{
    for (size_t i = 0; i < count; i++)
        buffer_put_int(payload, numbers[i]);
    if (text)
        buffer_put_string(payload, text);
}

void queue_message(struct channel *channel, int64_t type, const int64_t *numbers, size_t count,
                   const char *text)
{
    cleanup_buffer struct buffer payload = {0};
    put_numbers_and_text(&payload, numbers, count, text);
    channel_queue(channel, type, &payload);
}
