#include "net-gateway/http/session.h"

#include "common/libraries.h"

enum {
    STREAM_WINDOW = 4 * QUEUE_FULL,
    CONNECTION_WINDOW = 16 << 20,
    /* nghttp2 sets no limit on the resets that it owes a peer which does not read. */
    MOST_FRAMES_OWED = 4096,
};

static void *on_malloc(size_t size, void *unused)
{
    (void)unused;
    return allocate_for_library(size);
}

static void on_free(void *memory, void *unused)
{
    (void)unused;
    free(memory);
}

static void *on_calloc(size_t count, size_t size, void *unused)
{
    (void)unused;
    return memset(reallocate(NULL, count, size), 0, count * size);
}

static void *on_realloc(void *memory, size_t size, void *unused)
{
    (void)unused;
    return reallocate(memory, 1, size);
}

/* Running out ends the gateway, since a frame that was not queued would be awaited for ever. */
static nghttp2_mem allocator = {NULL, on_malloc, on_free, on_calloc, on_realloc};

bool session_open(nghttp2_session **session, session_maker *make,
                  const nghttp2_session_callbacks *callbacks, void *context,
                  nghttp2_settings_entry setting)
{
    static nghttp2_option *options;
    if (!options && nghttp2_option_new(&options) != 0)
        return false;
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 2 * MAX_HEAD_BYTES);
    nghttp2_settings_entry settings[] = {setting,
                                         {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW}};
    return make(session, callbacks, context, options, &allocator) == 0 &&
           nghttp2_submit_settings(*session, 0, settings, COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(*session, 0, 0, CONNECTION_WINDOW) == 0;
}

int session_receive(nghttp2_session *session, struct stream *stream)
{
    struct span input = queue_span(&stream->in);
    ssize_t taken = nghttp2_session_mem_recv(session, (const uint8_t *)input.data, input.size);
    queue_clear(&stream->in);
    if (nghttp2_session_get_outbound_queue_size(session) > MOST_FRAMES_OWED)
        return NGHTTP2_ERR_FLOODED;
    return taken < 0 ? taken : 0;
}

bool session_send(nghttp2_session *session, struct stream *stream)
{
    const uint8_t *bytes;
    ssize_t size = 0;
    while (!stream_is_full(stream) && (size = nghttp2_session_mem_send(session, &bytes)) > 0)
        queue_add(&stream->out, (struct span){(const char *)bytes, size});
    return size >= 0;
}

bool session_is_over(nghttp2_session *session)
{
    return !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session);
}

char *field_value(const uint8_t *value, size_t size, struct arena *arena)
{
    return arena_span(arena, header_value_trim((struct span){(const char *)value, size}));
}

void add_field(struct fields *fields, const char *name, const char *value)
{
    vec_push(fields, (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)});
}

void add_fields(struct fields *fields, const struct headers *headers)
{
    VEC_EACH (header, headers)
        add_field(fields, header->name, header->value);
}
