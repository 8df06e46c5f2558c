#include "net-gateway/upstream/trunk.h"

#include <sys/param.h>

#include "net-gateway/http/session.h"
#include "net-gateway/reply.h"
#include "net-gateway/upstream/dial.h"

enum {
    MOST_RIDERS = 100,
    IDLE_SECONDS = 120,
};

struct trunk {
    TAILQ_ENTRY(trunk) link;
    struct arena arena;
    struct dial dial;
    struct stream stream;
    bool connected;
    nghttp2_session *session;
    struct event *turn; /* also its timer */
    TAILQ_HEAD(, rider) riders;
    size_t rider_count;
};

/* One request on a trunk. */
struct rider {
    struct carrier carrier;
    TAILQ_ENTRY(rider) link;
    struct exchange *exchange;
    struct trunk *trunk;
    int32_t id;
    struct response response; /* while its head comes */
    size_t head_bytes;
    size_t unconsumed; /* of its window */
    bool deferred;     /* nghttp2 waits to be told of more data */
    bool closed;
};

static void trunk_wake(void *argument)
{
    struct trunk *trunk = argument;
    event_active(trunk->turn, EV_READ, 0);
}

/* NULL once its exchange wants nothing more from it. */
static struct rider *rider_of(nghttp2_session *session, int32_t id)
{
    struct rider *rider = nghttp2_session_get_stream_user_data(session, id);
    return rider && rider->exchange->stage == STAGE_CARRYING ? rider : NULL;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context)
{
    (void)flags, (void)context;
    struct rider *rider = rider_of(session, frame->hd.stream_id);
    if (!rider)
        return 0;
    struct exchange *exchange = rider->exchange;
    if ((rider->head_bytes += name_size + value_size + strlen(": \r\n")) > MAX_HEAD_BYTES) {
        exchange_fail(exchange, 502, "its headers are too large");
        return 0;
    }
    struct header header = {
        arena_span(&exchange->arena, (struct span){(const char *)name, name_size}),
        field_value(value, value_size, &exchange->arena)};
    if (exchange->reply.status) {
        reply_add_trailer(exchange, header);
    } else if (header_is(&header, ":status")) {
        rider->response.status = strtol(header.value, NULL, 10);
        rider->response.headers.count = 0;
    } else {
        vec_push(&rider->response.headers, header);
    }
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)context;
    struct rider *rider = rider_of(session, frame->hd.stream_id);
    if (!rider || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    struct exchange *exchange = rider->exchange;
    struct error err;
    if (!exchange->reply.status && rider->response.status >= 200 &&
        !reply_with_response(exchange, &rider->response, "", &err))
        exchange_fail(exchange, 502, err.message);
    else if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        exchange_complete(exchange);
    connection_wake(exchange->connection);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    (void)flags, (void)context;
    struct rider *rider = rider_of(session, id);
    if (rider) {
        reply_add_body(rider->exchange, (struct span){(const char *)data, size});
        rider->unconsumed += size;
    }
    return nghttp2_session_consume_connection(session, size);
}

static int on_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)context;
    struct rider *rider = rider_of(session, frame->hd.stream_id);
    if (rider && frame->hd.type == NGHTTP2_HEADERS)
        rider->exchange->outcome.outcome = OUTCOME_UNKNOWN;
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)context;
    struct rider *rider = nghttp2_session_get_stream_user_data(session, id);
    if (!rider)
        return 0;
    rider->closed = true;
    if (rider->exchange->stage == STAGE_CARRYING)
        exchange_fail(rider->exchange, 502,
                      arena_printf(&rider->exchange->arena, "its stream was reset with %s",
                                   nghttp2_http2_strerror(code)));
    return 0;
}

static ssize_t give_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)source, (void)context;
    struct rider *rider = rider_of(session, id);
    if (!rider)
        return NGHTTP2_ERR_DEFERRED; /* it is about to be cancelled */
    struct exchange *exchange = rider->exchange;
    size_t size = exchange_take_upload(exchange, out, room);
    if (exchange->upload_ended && queue_size(&exchange->upload) == 0)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    else if ((rider->deferred = size == 0))
        return NGHTTP2_ERR_DEFERRED;
    return size;
}

static void trunk_end(struct trunk *trunk)
{
    struct rider *rider;
    TAILQ_FOREACH (rider, &trunk->riders, link) {
        rider->trunk = NULL;
        if (rider->exchange->stage != STAGE_CARRYING)
            continue;
        if (trunk->connected)
            exchange_fail(rider->exchange, 502,
                          "it closed the connection, or does not speak HTTP/2");
        else
            dial_explain(&trunk->dial, rider->exchange);
    }
    TAILQ_REMOVE(&trunk->dial.destination.gateway->trunks, trunk, link);
    nghttp2_session_del(trunk->session);
    stream_close(&trunk->stream);
    dial_free(&trunk->dial);
    event_free(trunk->turn);
    arena_free(&trunk->arena);
    free(trunk);
}

/* Returns whether it can go on. */
static bool exchange_frames(struct trunk *trunk)
{
    struct stream *stream = &trunk->stream;
    stream_read(stream);
    bool sound =
        session_receive(trunk->session, stream) == 0 && session_send(trunk->session, stream);
    bool was_full = stream_is_full(stream);
    stream_flush(stream);
    if (stream_has_more(stream) || was_full != stream_is_full(stream)) {
        trunk_wake(trunk);
        /* Or libevent would give it that turn at once, and nobody else any. */
        event_base_loopbreak(trunk->dial.destination.gateway->base);
    }
    return sound && !stream->ended && !session_is_over(trunk->session);
}

static void take_turn(int fd, short what, void *argument)
{
    (void)fd;
    struct trunk *trunk = argument;
    struct dial *dial = &trunk->dial;
    dial_advance(dial);
    if (!trunk->connected && dial->finished && dial->result == CURLE_OK) {
        dial_open_stream(dial, &trunk->stream);
        trunk->connected = true;
    }
    bool idle = what == EV_TIMEOUT && trunk->rider_count == 0;
    if (idle || (trunk->connected ? !exchange_frames(trunk) : dial->finished))
        trunk_end(trunk);
}

static bool open_session(struct trunk *trunk)
{
    static nghttp2_session_callbacks *callbacks;
    if (!callbacks && nghttp2_session_callbacks_new(&callbacks) != 0)
        return false;
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    return session_open(&trunk->session, nghttp2_session_client_new3, callbacks, trunk,
                        (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0});
}

/* NULL on failure. */
static struct trunk *trunk_new(struct destination destination)
{
    struct trunk *trunk = allocate(sizeof *trunk);
    TAILQ_INIT(&trunk->riders);
    TAILQ_INSERT_HEAD(&destination.gateway->trunks, trunk, link);
    trunk->turn = event_new(destination.gateway->base, -1, EV_PERSIST, take_turn, trunk);
    event_add(trunk->turn, &(struct timeval){IDLE_SECONDS});
    destination.to.host = arena_string(&trunk->arena, destination.to.host);
    destination.arena = &trunk->arena;
    destination.wake = trunk_wake;
    destination.context = trunk;
    dial_prepare_raw(&trunk->dial, destination);
    trunk->dial.insists_on_http2 = true;
    if (open_session(trunk))
        return trunk;
    trunk_end(trunk);
    return NULL;
}

static struct trunk *trunk_for(struct destination wanted)
{
    struct trunk *trunk;
    TAILQ_FOREACH (trunk, &wanted.gateway->trunks, link) {
        const struct destination *its = &trunk->dial.destination;
        size_t room = nghttp2_session_get_remote_settings(trunk->session,
                                                          NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
        if (string_equal(its->to.host, wanted.to.host) && its->to.port == wanted.to.port &&
            string_equal(its->scheme, wanted.scheme) &&
            trunk->rider_count < MIN(room, MOST_RIDERS) &&
            nghttp2_session_check_request_allowed(trunk->session))
            return trunk;
    }
    return trunk_new(wanted);
}

static bool board(struct rider *rider)
{
    struct exchange *exchange = rider->exchange;
    const struct request *request = &exchange->request;
    struct trunk *trunk = trunk_for(destination_of(exchange));
    if (!trunk)
        return false;
    cleanup_vec struct fields fields = {0};
    add_field(&fields, ":method", request->method);
    add_field(&fields, ":scheme", exchange_scheme(exchange));
    add_field(&fields, ":authority", request->authority);
    add_field(&fields, ":path", request->target);
    add_fields(&fields, &request->headers);
    if (exchange->wants_trailers)
        add_field(&fields, "te", "trailers");
    if (request->framing == FRAMING_LENGTH)
        add_field(&fields, "content-length",
                  arena_printf(&exchange->arena, "%lld", (long long)request->length));
    nghttp2_data_provider body = {.read_callback = give_body};
    rider->id = nghttp2_submit_request(trunk->session, NULL, fields.items, fields.count,
                                       request->framing == FRAMING_NONE ? NULL : &body, rider);
    if (rider->id < 0)
        return false;
    rider->trunk = trunk;
    TAILQ_INSERT_TAIL(&trunk->riders, rider, link);
    trunk->rider_count++;
    trunk_wake(trunk);
    return true;
}

static void advance(struct carrier *carrier)
{
    struct rider *rider = CONTAINER_OF(carrier, struct rider, carrier);
    struct exchange *exchange = rider->exchange;
    if (!rider->trunk && !board(rider)) {
        exchange_fail(exchange, 502, "nghttp2 cannot make such a request");
        return;
    }
    struct trunk *trunk = rider->trunk;
    if (rider->deferred && (queue_size(&exchange->upload) || exchange->upload_ended)) {
        nghttp2_session_resume_data(trunk->session, rider->id);
        rider->deferred = false;
        trunk_wake(trunk);
    }
    if (rider->unconsumed && reply_backlog(exchange) < QUEUE_FULL) {
        nghttp2_session_consume_stream(trunk->session, rider->id, rider->unconsumed);
        rider->unconsumed = 0;
        trunk_wake(trunk);
    }
}

static void release(struct carrier *carrier)
{
    struct rider *rider = CONTAINER_OF(carrier, struct rider, carrier);
    struct trunk *trunk = rider->trunk;
    if (trunk && !rider->closed) {
        nghttp2_session_set_stream_user_data(trunk->session, rider->id, NULL);
        nghttp2_submit_rst_stream(trunk->session, 0, rider->id, NGHTTP2_CANCEL);
        trunk_wake(trunk);
    }
    if (trunk) {
        TAILQ_REMOVE(&trunk->riders, rider, link);
        trunk->rider_count--;
    }
    free(rider->response.headers.items);
    free(rider);
}

struct carrier *rider_new(struct exchange *exchange)
{
    struct rider *rider = allocate(sizeof *rider);
    rider->carrier = (struct carrier){advance, release};
    rider->exchange = exchange;
    return &rider->carrier;
}
