#include "net-gateway/http/http1.h"

#include "net-gateway/exchange.h"
#include "net-gateway/http/syntax.h"

enum {
    /* A client that has stopped sending may still be reading, as netcat does, or may have gone.
     * Only a write would tell, so it is given up when there has been nothing to write for so long.
     */
    HALF_CLOSED_MILLISECONDS = 2000
};

/* All zeroes is between requests. */
struct http1 {
    size_t searched; /* for the end of the next head */
    struct exchange *exchange;
    struct body_decoder body;
    bool keep_alive;
    bool head_sent;
    bool chunked;
    bool upgraded;
};

static void reject(struct http1 *http, const struct error *err)
{
    http->keep_alive = false;
    http->body = body_decoder_for(FRAMING_NONE, 0);
    exchange_reject(http->exchange, err);
}

static bool asks_to_stay_open(const struct request *request)
{
    return request->version == 10
               ? headers_have_token(&request->headers, "Connection", "keep-alive")
               : !headers_have_token(&request->headers, "Connection", "close");
}

/* `fault` is for a head that has not ended, of which only the first line is looked at. */
static void begin(struct connection *connection, size_t size, const struct error *fault)
{
    struct http1 *http = connection->state;
    struct exchange *exchange = http->exchange = exchange_new(connection);
    struct request *request = &exchange->request;
    struct span head = {queue_span(&connection->stream.in).data, size};
    struct error err;
    bool parsed = http1_parse_request(head, request, &exchange->arena, &err);
    queue_drop(&connection->stream.in, size);
    connection_set_deadline(connection, 0);
    if (fault || !parsed) {
        reject(http, fault ? fault : &err);
        return;
    }
    http->keep_alive = asks_to_stay_open(request);
    http->body = body_decoder_for(request->framing, request->length);
    exchange_begin(exchange);
}

static bool is_only_line_ends(struct span input)
{
    return strspn(input.data, "\r\n") >= input.size;
}

/* Returns whether a request has begun. */
static bool read_head(struct connection *connection)
{
    struct http1 *http = connection->state;
    struct stream *stream = &connection->stream;
    struct span input = queue_span(&stream->in);
    size_t size = http1_head_size(input, &http->searched);
    struct error err;
    if (size || input.size > MAX_HEAD_BYTES) {
        begin(connection, size ? size : input.size, NULL);
    } else if (is_only_line_ends(input)) {
        if (stream->ended)
            connection_finish(connection);
        return false;
    } else if (stream->ended) {
        (void)fail_http(&err, 400, "it ended before the empty line that follows the headers");
        begin(connection, input.size, &err);
    } else if (!connection_has_deadline(connection)) {
        connection_set_deadline(connection, HEAD_MILLISECONDS);
    }
    return http->exchange;
}

static void read_body(struct http1 *http, struct stream *stream)
{
    struct exchange *exchange = http->exchange;
    struct span input = queue_span(&stream->in), data;
    struct error err;
    bool sound = true;
    while (input.size && !http->body.done && exchange_has_room(exchange) &&
           (sound = body_decode(&http->body, &input, &data, &err)))
        queue_add(&exchange->upload, data);
    queue_drop(&stream->in, queue_size(&stream->in) - input.size);

    bool drained = stream->ended && input.size == 0;
    if (sound && drained && !http->body.done && !http->upgraded)
        sound = fail_http(&err, 400, "the client stopped before the end of its body");
    if (!sound)
        reject(http, &err);
    else if (!http->upgraded || drained)
        exchange->upload_ended = http->body.done || drained;
}

static void write_head(struct http1 *http, struct buffer *out)
{
    struct exchange *exchange = http->exchange;
    const struct reply *reply = &exchange->reply;
    bool is_old = exchange->request.version == 10;
    http->head_sent = true;
    http->upgraded = reply->status == 101;
    buffer_printf(out, "HTTP/1.1 %d %s\r\n", reply->status, reply->phrase);
    headers_put(out, &reply->headers);

    bool open_ended = reply->has_body && reply->length == UNKNOWN_LENGTH;
    http->chunked = open_ended && !is_old;
    /* A client that was not asked for its body may send it or not. */
    if (http->upgraded || (open_ended && is_old) ||
        (exchange->expects_continue && !http->body.done))
        http->keep_alive = false;
    if (http->chunked)
        header_put(out, "Transfer-Encoding", "chunked");
    else if (reply->has_body && !open_ended)
        buffer_printf(out, "Content-Length: %lld\r\n", (long long)reply->length);

    if (http->upgraded) {
        header_put(out, "Upgrade", "websocket");
        header_put(out, "Connection", "Upgrade");
        http->body = body_decoder_for(FRAMING_CLOSE, 0);
        exchange->upload_ended = false;
        connection_wake(exchange->connection);
    } else if (!http->keep_alive || is_old) {
        header_put(out, "Connection", http->keep_alive ? "keep-alive" : "close");
    }
    buffer_add_string(out, "\r\n");
}

/* Returns whether it wrote anything. */
static bool write_reply(struct http1 *http, struct stream *stream)
{
    struct exchange *exchange = http->exchange;
    struct buffer *out = &stream->out.bytes;
    size_t before = stream_backlog(stream), size = queue_size(&exchange->download);
    if (!exchange->reply.status && exchange->expects_continue && exchange_wants_body(exchange)) {
        buffer_add_string(out, "HTTP/1.1 100 Continue\r\n\r\n");
        exchange->expects_continue = false;
    }
    if (exchange_has_head(exchange) && !http->head_sent)
        write_head(http, out);
    if (size && before < QUEUE_FULL) {
        if (http->chunked)
            buffer_printf(out, "%zx\r\n", size);
        queue_move(&stream->out, &exchange->download);
        if (http->chunked)
            buffer_add_string(out, "\r\n");
        exchange_advance(exchange);
    }
    return stream_backlog(stream) != before;
}

/* Returns whether the connection can take another request. */
static bool end_exchange(struct connection *connection)
{
    struct http1 *http = connection->state;
    struct exchange *exchange = http->exchange;
    struct buffer *out = &connection->stream.out.bytes;
    if (exchange->reply.broken) {
        connection_cut(connection);
        return false;
    }
    if (http->chunked) {
        http->chunked = false;
        buffer_add_string(out, "0\r\n");
        headers_put(out, &exchange->reply.trailers);
        buffer_add_string(out, "\r\n");
    }
    if (!http->keep_alive) {
        connection_finish(connection);
        return false;
    }
    if (!http->body.done)
        return false; /* the rest of it is read and dropped first */
    exchange_free(exchange);
    *http = (struct http1){0};
    connection_set_deadline(connection, 0);
    return true;
}

static void serve(struct connection *connection)
{
    struct http1 *http = connection->state;
    struct stream *stream = &connection->stream;
    do {
        if (stream->failed) {
            connection_cut(connection);
            return;
        }
        if (!http->exchange && (stream_is_full(stream) || !read_head(connection)))
            return;
        struct exchange *exchange = http->exchange;
        read_body(http, stream);
        exchange_advance(exchange);
        if (!http->body.done && queue_size(&stream->in) && exchange_has_room(exchange))
            connection_wake(connection);
        bool wrote = write_reply(http, stream);
        if (stream->ended && (wrote || !connection_has_deadline(connection)))
            connection_set_deadline(connection, HALF_CLOSED_MILLISECONDS);
        if (exchange->stage != STAGE_OVER || queue_size(&exchange->download))
            return;
    } while (end_exchange(connection));
}

static void expire(struct connection *connection)
{
    struct http1 *http = connection->state;
    struct error err;
    if (!http->exchange) {
        (void)fail_http(&err, 408, "its headers took more than %d seconds to come",
                        HEAD_MILLISECONDS / 1000);
        begin(connection, queue_size(&connection->stream.in), &err);
    } else if (stream_backlog(&connection->stream) == 0 &&
               queue_size(&http->exchange->upload) == 0) {
        connection_cut(connection);
    }
}

static void release(struct connection *connection)
{
    struct http1 *http = connection->state;
    exchange_free(http->exchange);
    free(http);
}

void http1_start(struct connection *connection)
{
    static const struct protocol http1 = {serve, expire, release};
    connection_speak(connection, &http1, allocate(sizeof(struct http1)));
}
