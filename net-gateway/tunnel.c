#include "net-gateway/tunnel.h"

#include "net-gateway/upstream/passage.h"

enum {
    /* For the broker to tell the command why it could not connect, before the client exits. */
    TELLING_MILLISECONDS = 100
};

static void copy(struct connection *connection)
{
    struct exchange *exchange = connection->state;
    struct stream *stream = &connection->stream;
    if (exchange_has_room(exchange))
        queue_move(&exchange->upload, &stream->in);
    exchange->upload_ended = stream->ended && queue_size(&stream->in) == 0;
    exchange_advance(exchange);
    if (!stream_is_full(stream) && queue_size(&exchange->download)) {
        queue_move(&stream->out, &exchange->download);
        connection_wake(connection);
    }

    if (stream->failed) {
        if (exchange->carrier && passage_has_sent_all(exchange->carrier))
            exchange_report(exchange, true, ""); /* many clients leave with input unread */
        connection_cut(connection);
    } else if (queue_size(&exchange->download)) {
        return;
    } else if (exchange->stage != STAGE_OVER) {
        stream->finishing = exchange->download_ended;
    } else if (exchange->reply.broken && exchange->outcome.reason &&
               exchange->outcome.outcome == OUTCOME_NOT_STARTED) {
        if (!connection_has_deadline(connection))
            connection_set_deadline(connection, TELLING_MILLISECONDS);
    } else if (exchange->reply.broken) {
        connection_cut(connection);
    } else {
        connection_finish(connection);
    }
}

static void release(struct connection *connection)
{
    exchange_free(connection->state);
}

static const struct protocol tunnel = {copy, connection_cut, release, .outlasts_session = true};

void tunnel_start(struct connection *connection)
{
    connection_speak(connection, &tunnel, exchange_new(connection));
    exchange_begin_tunnel(connection->state);
}

void tunnel_join(struct connection *connection, int fd)
{
    struct exchange *exchange = exchange_new(connection);
    connection_speak(connection, &tunnel, exchange);
    exchange->is_tunnel = true;
    exchange->stage = STAGE_CARRYING;
    exchange->carrier = passage_over(exchange, fd);
}
