#include "common/messages/runs.h"

void run_request_put(struct buffer *out, const struct run_request *request)
{
    put_numbers_and_text(out,
                         NUMBERS(request->id, request->has_input, request->is_streamed,
                                 request->rows, request->columns),
                         request->cwd);
    put_strings(out, request->argv, request->argc);
    put_strings(out, request->env, request->env_count);
}

bool run_request_read(struct reader *payload, struct run_request *request, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    request->id = reader_int(&copy);
    request->has_input = reader_int(&copy);
    request->is_streamed = reader_int(&copy);
    request->rows = reader_int(&copy);
    request->columns = reader_int(&copy);
    request->cwd = reader_string(&copy);
    request->argv = read_strings(&copy, &request->argc, arena);
    request->env = read_strings(&copy, &request->env_count, arena);
    return reader_finished(&copy) && request->argc > 0;
}

void file_request_put(struct buffer *out, const struct file_request *request)
{
    put_numbers_and_text(out,
                         NUMBERS(request->id, request->writes, request->offset, request->length,
                                 request->appends, request->makes_parents, request->mode),
                         request->path);
    buffer_put_bytes(out, request->data);
}

bool file_request_read(struct reader *payload, struct file_request *request, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    request->id = reader_int(&copy);
    request->writes = reader_int(&copy);
    request->offset = reader_int(&copy);
    request->length = reader_below(&copy, FILE_MOST_READ_BYTES + 1);
    request->appends = reader_int(&copy);
    request->makes_parents = reader_int(&copy);
    request->mode = reader_int(&copy);
    request->path = reader_string(&copy);
    request->data = reader_bytes(&copy);
    return reader_finished(&copy);
}

void queue_bytes(struct channel *channel, int64_t type, int64_t id, int64_t number,
                 struct span bytes)
{
    channel_begin(channel, type, 3 * sizeof(int64_t) + bytes.size + 1);
    put_numbers_and_text(&channel->outgoing, NUMBERS(id, number), NULL);
    buffer_put_bytes(&channel->outgoing, bytes);
}
