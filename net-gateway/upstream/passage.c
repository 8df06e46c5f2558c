#include "net-gateway/upstream/passage.h"

#include "net-gateway/http/syntax.h"
#include "net-gateway/reply.h"
#include "net-gateway/secrets/frames.h"
#include "net-gateway/upstream/dial.h"

enum passage_stage {
    PASSAGE_DIALLING,
    PASSAGE_HANDSHAKING,
    PASSAGE_DECLINED, /* the server has answered with an ordinary response */
    PASSAGE_OPEN,
};

struct passage {
    struct carrier carrier;
    struct exchange *exchange;
    enum passage_stage stage;
    struct dial dial;
    struct stream stream;
    size_t searched;
    struct body_decoder body;
    struct frame_scrubber *frames;
};

static void send_handshake(struct passage *passage)
{
    const struct exchange *exchange = passage->exchange;
    struct buffer *out = &passage->stream.out.bytes;
    buffer_printf(out, "GET %s HTTP/1.1\r\n", exchange->request.target);
    header_put(out, "Host", exchange->request.authority);
    header_put(out, "Upgrade", "websocket");
    header_put(out, "Connection", "Upgrade");
    headers_put(out, &exchange->request.headers);
    buffer_add_string(out, "\r\n");
    passage->stage = PASSAGE_HANDSHAKING;
}

static void await_connection(struct passage *passage)
{
    struct dial *dial = &passage->dial;
    struct exchange *exchange = passage->exchange;
    dial_advance(dial);
    if (!dial->finished)
        return;
    if (dial->result != CURLE_OK) {
        dial_explain(dial, exchange);
        return;
    }
    dial_open_stream(dial, &passage->stream);
    passage->stage = PASSAGE_OPEN;
    exchange->outcome.outcome = exchange->is_tunnel ? OUTCOME_EXITED : OUTCOME_UNKNOWN;
    if (!exchange->is_tunnel)
        send_handshake(passage);
}

static bool read_handshake(struct passage *passage, struct error *err)
{
    struct exchange *exchange = passage->exchange;
    struct stream *stream = &passage->stream;
    struct span head = queue_span(&stream->in);
    size_t size = http1_head_size(head, &passage->searched);
    if (size == 0 && head.size <= MAX_HEAD_BYTES)
        return !stream->ended || fail(err, "it closed the connection without a response");

    struct response response;
    enum framing framing;
    int64_t length;
    head.size = size ? size : head.size;
    bool sound = http1_parse_response(head, &response, &framing, &length, &exchange->arena, err);
    bool upgraded = response.status == 101;
    if (sound && (upgraded ? !headers_have_token(&response.headers, "Upgrade", "websocket")
                           : response.status < 200))
        sound = fail(err, "its answer is neither a WebSocket's handshake nor a final response");
    if (!sound) {
        free(response.headers.items);
        return false;
    }
    const char *phrase = http1_reason_phrase(head, response.status, &exchange->arena);
    queue_drop(&stream->in, head.size);
    passage->stage = upgraded ? PASSAGE_OPEN : PASSAGE_DECLINED;
    passage->body = body_decoder_for(framing, length);
    if (upgraded && exchange->scrubber)
        passage->frames = frame_scrubber_new(exchange->scrubber);
    exchange->upload_ended = !upgraded;
    return reply_with_response(exchange, &response, phrase, err);
}

static bool read_declining_body(struct passage *passage, struct error *err)
{
    struct stream *stream = &passage->stream;
    struct span input = queue_span(&stream->in), data;
    while (input.size && !passage->body.done) {
        if (!body_decode(&passage->body, &input, &data, err))
            return false;
        reply_add_body(passage->exchange, data);
    }
    queue_clear(&stream->in);
    if (passage->body.done ||
        (stream->ended && !stream->failed && passage->body.framing == FRAMING_CLOSE))
        exchange_complete(passage->exchange);
    else if (stream->ended)
        return fail(err, "it closed the connection before the end of its response");
    return true;
}

static bool copy_down(struct passage *passage, struct error *err)
{
    struct exchange *exchange = passage->exchange;
    struct queue *in = &passage->stream.in;
    if (queue_size(in))
        connection_wake(exchange->connection);
    exchange->outcome.bytes_received += queue_size(in);
    if (!passage->frames)
        queue_move(&exchange->download, in);
    else if (!frames_scrub(passage->frames, queue_span(in), &exchange->download.bytes, err))
        return false;
    queue_clear(in);
    return true;
}

static void copy_up(struct passage *passage)
{
    struct exchange *exchange = passage->exchange;
    struct stream *stream = &passage->stream;
    stream_flush(stream);
    if (!stream_is_full(stream) && queue_size(&exchange->upload)) {
        exchange->outcome.bytes_sent += queue_size(&exchange->upload);
        queue_move(&stream->out, &exchange->upload);
        connection_wake(exchange->connection);
    }
    stream->finishing = exchange->upload_ended && queue_size(&exchange->upload) == 0;
    stream_flush(stream);
}

/* A tunnel's two directions end one by one. A WebSocket is over when its server has closed it. */
static bool copy(struct passage *passage, struct error *err)
{
    struct exchange *exchange = passage->exchange;
    struct stream *stream = &passage->stream;
    if (!copy_down(passage, err))
        return false;
    copy_up(passage);
    exchange->download_ended = stream->ended;
    if (stream->failed && stream->ended)
        return fail(err, "it reset the connection");
    if ((stream->ended && (stream->finished || !exchange->is_tunnel)) ||
        (stream->finished && exchange->connection->gateway->closing))
        exchange_complete(exchange);
    return true;
}

static void advance(struct carrier *carrier)
{
    struct passage *passage = CONTAINER_OF(carrier, struct passage, carrier);
    struct exchange *exchange = passage->exchange;
    struct stream *stream = &passage->stream;
    if (passage->stage == PASSAGE_DIALLING)
        await_connection(passage);
    if (passage->stage == PASSAGE_DIALLING)
        return;
    if (reply_backlog(exchange) < QUEUE_FULL) {
        stream_read(stream);
        if (stream_has_more(stream))
            connection_wake(exchange->connection);
    }
    struct error err;
    bool sound = true;
    if (passage->stage == PASSAGE_HANDSHAKING) {
        stream_flush(stream);
        sound = read_handshake(passage, &err);
    }
    if (sound && passage->stage == PASSAGE_DECLINED)
        sound = read_declining_body(passage, &err);
    if (sound && passage->stage == PASSAGE_OPEN)
        sound = copy(passage, &err);
    if (!sound)
        exchange_fail(exchange, 502, err.message);
}

bool passage_has_sent_all(const struct carrier *carrier)
{
    const struct passage *passage = CONTAINER_OF(carrier, struct passage, carrier);
    const struct exchange *exchange = passage->exchange;
    return passage->stage != PASSAGE_DIALLING && stream_backlog(&passage->stream) == 0 &&
           queue_size(&exchange->upload) == 0 && queue_size(&exchange->connection->stream.in) == 0;
}

static void release(struct carrier *carrier)
{
    struct passage *passage = CONTAINER_OF(carrier, struct passage, carrier);
    /* A reset could overtake what was sent, so it is only for when bytes are lost anyway. */
    passage->stream.finished = !passage->stream.failed && passage_has_sent_all(carrier);
    stream_close(&passage->stream);
    dial_free(&passage->dial);
    frame_scrubber_free(passage->frames);
    free(passage);
}

static struct passage *passage_of(struct exchange *exchange)
{
    struct passage *passage = allocate(sizeof *passage);
    passage->carrier = (struct carrier){advance, release};
    passage->exchange = exchange;
    return passage;
}

struct carrier *passage_new(struct exchange *exchange)
{
    struct passage *passage = passage_of(exchange);
    dial_prepare_raw(&passage->dial, destination_of(exchange));
    return &passage->carrier;
}

struct carrier *passage_over(struct exchange *exchange, int fd)
{
    struct passage *passage = passage_of(exchange);
    struct connection *connection = exchange->connection;
    stream_open(&passage->stream, connection->gateway->base, fd, connection_wake, connection);
    passage->stage = PASSAGE_OPEN;
    return &passage->carrier;
}
