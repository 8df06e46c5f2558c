#include "net-gateway/connection.h"

#include "common/clock.h"
#include "net-gateway/http/message.h"

enum {
    /* Enough for a protocol to see that a head is too large. */
    INPUT_LIMIT = MAX_HEAD_BYTES + 1,
    LINGER_MILLISECONDS = 30000,
};

void connection_wake(void *argument)
{
    struct connection *connection = argument;
    if (!connection->awake)
        TAILQ_INSERT_TAIL(&connection->gateway->awake, connection, awake_link);
    connection->awake = true;
}

static void on_deadline(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct connection *connection = argument;
    connection->expired = true;
    connection_wake(connection);
}

void connection_set_deadline(struct connection *connection, int milliseconds)
{
    connection->expired = false;
    if (milliseconds)
        evtimer_add(connection->timer, &MILLISECONDS(milliseconds));
    else
        evtimer_del(connection->timer);
}

bool connection_has_deadline(const struct connection *connection)
{
    return connection->expired || evtimer_pending(connection->timer, NULL);
}

struct connection *connection_new(struct gateway *gateway, int fd, struct endpoint dialled,
                                  int64_t parent)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->gateway = gateway;
    connection->dialled = (struct endpoint){copy_string(dialled.host), dialled.port};
    connection->parent = parent;
    connection->timer = evtimer_new(gateway->base, on_deadline, connection);
    stream_open(&connection->stream, gateway->base, fd, connection_wake, connection);
    TAILQ_INSERT_TAIL(&gateway->connections, connection, link);
    gateway->connection_count++;
    return connection;
}

void connection_speak(struct connection *connection, const struct protocol *protocol, void *state)
{
    if (connection->protocol && connection->protocol->release)
        connection->protocol->release(connection);
    connection->protocol = protocol;
    connection->state = state;
    connection_set_deadline(connection, 0);
    connection_wake(connection);
}

void connection_act_for(struct connection *connection, const struct mcp_server *server)
{
    free((char *)connection->dialled.host);
    connection->dialled = (struct endpoint){copy_string(server->at.host), server->at.port};
    connection->server = server;
}

bool connection_is_secure(const struct connection *connection)
{
    return connection->server ? string_equal(connection->server->scheme, "https")
                              : connection->stream.tls != NULL;
}

static void connection_free(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    connection_speak(connection, NULL, NULL);
    ticket_cancel(gateway, &connection->refusal);
    TAILQ_REMOVE(&gateway->awake, connection, awake_link);
    TAILQ_REMOVE(&gateway->connections, connection, link);
    gateway->connection_count--;
    stream_close(&connection->stream);
    event_free(connection->timer);
    free((char *)connection->dialled.host);
    free(connection);
}

static void give_up(struct connection *connection)
{
    connection->over = true;
}

/* Closing with input unread would reset the connection, and the client could lose the output. */
static void linger(struct connection *connection)
{
    struct stream *stream = &connection->stream;
    if (queue_size(&stream->in) || !stream->finished || !connection_has_deadline(connection))
        connection_set_deadline(connection, stream->finished ? LINGER_MILLISECONDS : 0);
    queue_clear(&stream->in);
    connection->over = stream->failed || (stream->ended && stream->finished);
}

void connection_finish(struct connection *connection)
{
    static const struct protocol lingering = {linger, give_up};
    connection->stream.finishing = true;
    connection_speak(connection, &lingering, NULL);
}

static void await_cut(struct connection *connection)
{
    struct stream *stream = &connection->stream;
    queue_clear(&stream->in);
    connection->over =
        !connection->refusal.number && (stream->failed || stream_backlog(stream) == 0);
}

void connection_cut(struct connection *connection)
{
    static const struct protocol cutting = {await_cut};
    connection_speak(connection, &cutting, NULL);
}

static void on_refused(struct ticket *ticket, const struct net_verdict *verdict)
{
    (void)verdict;
    connection_wake(CONTAINER_OF(ticket, struct connection, refusal));
}

void connection_refuse(struct connection *connection, bool tell, const char *format, ...)
{
    cleanup_buffer struct buffer why = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&why, format, args);
    va_end(args);
    struct net_request request = net_request_for(connection->dialled, connection->parent);
    request.fault = why.data;
    request.mute = tell;
    connection->refusal.answer = on_refused;
    ticket_ask(connection->gateway, &connection->refusal, &request);
    connection_cut(connection);
}

static void advance(struct connection *connection)
{
    struct stream *stream = &connection->stream;
    if (queue_size(&stream->in) < INPUT_LIMIT)
        stream_read(stream);
    const struct protocol *spoken;
    do {
        spoken = connection->protocol;
        spoken->advance(connection);
    } while (spoken != connection->protocol);
    if (connection->expired) {
        connection->expired = false;
        if (connection->protocol->expire)
            connection->protocol->expire(connection);
        connection_wake(connection);
    }
    if (stream_has_more(stream) && queue_size(&stream->in) < INPUT_LIMIT)
        connection_wake(connection);
}

static void flush(struct connection *connection)
{
    struct stream *stream = &connection->stream;
    bool was_full = stream_is_full(stream), was_closed = stream->failed || stream->finished;
    stream_flush(stream);
    if (was_full != stream_is_full(stream) || was_closed != (stream->failed || stream->finished) ||
        (connection->protocol->advance == await_cut && !connection->refusal.number &&
         stream_backlog(stream) == 0))
        connection_wake(connection);
}

/* The broker hears first, so that it has each outcome before a client can act on it. */
bool connections_serve(struct gateway *gateway, struct error *err)
{
    enum {
        MOST_PER_TURN = 64
    };
    struct connection *served[MOST_PER_TURN];
    size_t count = 0;
    for (; count < MOST_PER_TURN && !TAILQ_EMPTY(&gateway->awake); count++) {
        served[count] = TAILQ_FIRST(&gateway->awake);
        TAILQ_REMOVE(&gateway->awake, served[count], awake_link);
        served[count]->awake = false;
    }
    for (size_t i = 0; i < count; i++) {
        advance(served[i]);
        if (served[i]->over)
            connection_free(take_pointer(&served[i]));
    }
    if (!broker_flush(gateway, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (served[i])
            flush(served[i]);
    }
    return true;
}

void connections_close(struct gateway *gateway, bool all)
{
    struct connection *next = TAILQ_FIRST(&gateway->connections);
    for (struct connection *connection; (connection = next);) {
        next = TAILQ_NEXT(connection, link);
        if (all || !connection->protocol->outlasts_session)
            connection_free(connection);
        else
            connection_wake(connection);
    }
}
