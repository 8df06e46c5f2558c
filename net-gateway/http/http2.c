#include "net-gateway/http/http2.h"

#include <ctype.h>

#include "common/text/text.h"
#include "net-gateway/exchange.h"
#include "net-gateway/http/session.h"

enum {
    MAX_STREAMS = 128,
};

struct call {
    TAILQ_ENTRY(call) link;
    int32_t id;
    struct exchange *exchange;
    size_t head_bytes;
    struct buffer cookies;
    struct error *fault; /* in its head */
    size_t unconsumed;   /* of its window */
    bool begun;
    bool head_sent;
    bool deferred; /* nghttp2 waits to be told of more data */
    bool closed;
};

struct http2 {
    struct connection *connection;
    nghttp2_session *session;
    TAILQ_HEAD(, call) calls;
};

static struct call *call_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void call_free(struct http2 *http, struct call *call)
{
    TAILQ_REMOVE(&http->calls, call, link);
    exchange_free(call->exchange);
    buffer_free(&call->cookies);
    free(call->fault);
    free(call);
}

/* The error to fill, which keeps only the first. */
static struct error *fault_of(struct call *call)
{
    static struct error later;
    return call->fault ? &later : (call->fault = allocate(sizeof *call->fault));
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http = context;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct call *call = allocate(sizeof *call);
    call->id = frame->hd.stream_id;
    call->exchange = exchange_new(http->connection);
    call->exchange->request.version = 20;
    TAILQ_INSERT_TAIL(&http->calls, call, link);
    return nghttp2_session_set_stream_user_data(session, call->id, call);
}

static void take_authority(struct call *call, const char *value)
{
    struct request *request = &call->exchange->request;
    if (request->authority && strcasecmp(request->authority, value) != 0)
        (void)fail_http(fault_of(call), 400, "its :authority and Host differ; send only one");
    request->authority = value;
}

/* nghttp2 has checked the syntax, the pseudo-headers and Content-Length. */
static void take_header(struct call *call, struct span name, const char *value)
{
    struct exchange *exchange = call->exchange;
    struct request *request = &exchange->request;
    if (span_is(name, ":method")) {
        request->method = text_recased(&exchange->arena, value, toupper);
    } else if (span_is(name, ":path")) {
        request->target = value;
    } else if (span_is(name, ":authority") || span_is(name, "host")) {
        take_authority(call, value);
    } else if (span_is(name, "content-length")) {
        request->framing = FRAMING_LENGTH;
        request->length = strtoll(value, NULL, 10);
    } else if (span_is(name, "cookie")) {
        buffer_printf(&call->cookies, "%s%s", call->cookies.size ? "; " : "", value);
    } else if (name.data[0] != ':') {
        vec_push(&request->headers, (struct header){arena_span(&exchange->arena, name), value});
    }
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context)
{
    (void)flags, (void)context;
    struct call *call = call_of(session, frame->hd.stream_id);
    if (!call || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0; /* a request's trailers are dropped */
    struct exchange *exchange = call->exchange;
    call->head_bytes += name_size + value_size + strlen(": \r\n");
    if (call->head_bytes > MAX_HEAD_BYTES || exchange->request.headers.count == MAX_HEADERS)
        (void)fail_http(fault_of(call), 431,
                        "its headers exceed %d KiB, or %d in number; move large data to the body",
                        MAX_HEAD_BYTES >> 10, MAX_HEADERS);
    else
        take_header(call, (struct span){(const char *)name, name_size},
                    field_value(value, value_size, &exchange->arena));
    return 0;
}

static void begin(struct call *call, bool has_body)
{
    struct exchange *exchange = call->exchange;
    struct request *request = &exchange->request;
    call->begun = true;
    if (has_body && request->framing == FRAMING_NONE)
        request->framing = FRAMING_CHUNKED;
    if (call->cookies.size)
        headers_set(&request->headers, "cookie", call->cookies.data);
    if (call->fault)
        exchange_reject(exchange, call->fault);
    else
        exchange_begin(exchange);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)context;
    struct call *call = call_of(session, frame->hd.stream_id);
    if (!call || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    call->exchange->upload_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (!call->begun)
        begin(call, !call->exchange->upload_ended);
    return 0;
}

/* nghttp2 resets the stream, or ends the connection. */
static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int cause,
                            void *context)
{
    (void)context;
    struct call *call = call_of(session, frame->hd.stream_id);
    if (!call)
        return 0;
    (void)fail_http(fault_of(call), 400, "it is not valid HTTP/2: %s", nghttp2_strerror(cause));
    call->begun = true;
    exchange_reject(call->exchange, call->fault);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    (void)flags, (void)context;
    struct call *call = call_of(session, id);
    if (call) {
        queue_add(&call->exchange->upload, (struct span){(const char *)data, size});
        call->unconsumed += size;
    }
    return nghttp2_session_consume_connection(session, size);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)code, (void)context;
    struct call *call = call_of(session, id);
    if (call)
        call->closed = true;
    return 0;
}

static ssize_t give_data(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)context;
    struct call *call = source->ptr;
    struct exchange *exchange = call->exchange;
    size_t size = queue_take(&exchange->download, out, room);
    bool is_last = exchange->stage == STAGE_OVER && queue_size(&exchange->download) == 0;
    if (!is_last || exchange->reply.broken) {
        if (size)
            connection_wake(exchange->connection);
        call->deferred = size == 0 && !is_last;
        return size      ? (ssize_t)size
               : is_last ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE /* resets the stream */
                         : NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    cleanup_vec struct fields trailers = {0};
    add_fields(&trailers, &exchange->reply.trailers);
    if (trailers.count && nghttp2_submit_trailer(session, id, trailers.items, trailers.count) == 0)
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return size;
}

static void send_head(nghttp2_session *session, struct call *call)
{
    struct exchange *exchange = call->exchange;
    const struct reply *reply = &exchange->reply;
    /* If a gRPC status is all that comes, its headers must end the stream: clients insist on it. */
    bool has_more = queue_size(&exchange->download) || reply->trailers.count || reply->broken;
    bool has_body = reply->has_body && (has_more || !headers_get(&reply->headers, "grpc-status"));
    if (!has_body && exchange->stage != STAGE_OVER)
        return;
    cleanup_vec struct fields fields = {0};
    add_field(&fields, ":status", arena_printf(&exchange->arena, "%d", reply->status));
    add_fields(&fields, &reply->headers);
    if (has_body && reply->length != UNKNOWN_LENGTH)
        add_field(&fields, "content-length",
                  arena_printf(&exchange->arena, "%lld", (long long)reply->length));
    nghttp2_data_provider body = {{.ptr = call}, give_data};
    nghttp2_submit_response(session, call->id, fields.items, fields.count, has_body ? &body : NULL);
    call->head_sent = true;
}

static void advance_call(nghttp2_session *session, struct call *call)
{
    struct exchange *exchange = call->exchange;
    exchange_advance(exchange);
    if (call->unconsumed && exchange_has_room(exchange)) {
        nghttp2_session_consume_stream(session, call->id, call->unconsumed);
        call->unconsumed = 0;
    }
    if (exchange->expects_continue && exchange_wants_body(exchange)) {
        cleanup_vec struct fields fields = {0};
        add_field(&fields, ":status", "100");
        nghttp2_submit_headers(session, 0, call->id, NULL, fields.items, fields.count, NULL);
        exchange->expects_continue = false;
    }
    if (exchange_has_head(exchange) && !call->head_sent)
        send_head(session, call);
    if (call->deferred && (queue_size(&exchange->download) || exchange->stage == STAGE_OVER)) {
        nghttp2_session_resume_data(session, call->id);
        call->deferred = false;
    }
}

static void forget_closed(struct http2 *http)
{
    struct call *next = TAILQ_FIRST(&http->calls);
    for (struct call *call; (call = next);) {
        next = TAILQ_NEXT(call, link);
        if (call->closed)
            call_free(http, call);
    }
}

static void serve(struct connection *connection)
{
    struct http2 *http = connection->state;
    struct stream *stream = &connection->stream;
    int taken = session_receive(http->session, stream);
    if (taken < 0) {
        connection_refuse(connection, true, "it does not speak valid HTTP/2: %s",
                          nghttp2_strerror(taken));
        return;
    }
    forget_closed(http);
    struct call *call;
    TAILQ_FOREACH (call, &http->calls, link) {
        if (call->begun)
            advance_call(http->session, call);
    }
    bool sent = session_send(http->session, stream);
    forget_closed(http);
    if (!sent || stream->failed)
        connection_cut(connection);
    else if (stream->ended || session_is_over(http->session))
        connection_finish(connection);
}

static void release(struct connection *connection)
{
    struct http2 *http = connection->state;
    nghttp2_session_del(http->session);
    struct call *call;
    TAILQ_FOREACH (call, &http->calls, link)
        call->closed = true;
    forget_closed(http);
    free(http);
}

static bool open_session(struct http2 *http)
{
    static nghttp2_session_callbacks *callbacks;
    if (!callbacks && nghttp2_session_callbacks_new(&callbacks) != 0)
        return false;
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_settings_entry streams = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS};
    return session_open(&http->session, nghttp2_session_server_new3, callbacks, http, streams);
}

void http2_start(struct connection *connection)
{
    static const struct protocol http2 = {serve, .release = release};
    struct http2 *http = allocate(sizeof *http);
    http->connection = connection;
    TAILQ_INIT(&http->calls);
    connection_speak(connection, &http2, http);
    if (!open_session(http))
        connection_cut(connection);
}
