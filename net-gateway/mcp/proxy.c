#include "net-gateway/mcp/proxy.h"

#include "common/text/text.h"
#include "net-gateway/mcp/known_secrets.h"
#include "net-gateway/mcp/local.h"
#include "net-gateway/mcp/remote.h"

enum {
    TICK_MILLISECONDS = 1000,
    MAX_NAME_BYTES = 256,
};

static struct proxy *proxy_of(void *mediator)
{
    return CONTAINER_OF(mediator, struct proxy, mediator);
}

static void to_server(void *mediator, way_id way, struct span message)
{
    struct backend *backend = proxy_of(mediator)->backend;
    backend->send(backend, way, message);
}

static void to_client(void *mediator, way_id way, struct span message)
{
    (void)way;
    struct buffer *out = &proxy_of(mediator)->fresh.bytes;
    buffer_reserve(out, message.size + 1);
    buffer_add(out, message.data, message.size);
    buffer_add_char(out, '\n');
}

static void add_remarks(struct proxy *proxy, struct span text)
{
    struct buffer *out = &proxy->fresh.bytes;
    cleanup_buffer struct buffer clean = {0};
    known_secrets_scrub(proxy->connection->gateway, text, &clean);
    for (struct span rest = buffer_span(&clean), line; rest.size;) {
        span_cut(&rest, '\n', &line);
        buffer_add_char(out, MCP_MARK_STDERR);
        text_add_printable(out, line, ESCAPE_NEWLINES);
        buffer_add_char(out, '\n');
    }
}

bool proxy_is_full(const struct proxy *proxy)
{
    return stream_is_full(&proxy->connection->stream) ||
           queue_size(&proxy->fresh) + queue_size(&proxy->unsettled) >= QUEUE_FULL;
}

void proxy_remark(struct proxy *proxy, struct span text)
{
    if (!proxy_is_full(proxy))
        add_remarks(proxy, text);
}

static void remark(void *mediator, struct span text)
{
    proxy_remark(proxy_of(mediator), text);
}

static void wake(struct mediator *mediator)
{
    connection_wake(proxy_of(mediator)->connection);
}

void proxy_end(struct proxy *proxy, int status, const char *why)
{
    if (proxy->over)
        return;
    if (proxy->mediator.conversation)
        conversation_abandon(proxy->mediator.conversation, 0, OUTCOME_UNKNOWN, why);
    buffer_printf(&proxy->fresh.bytes, "%c%d\n", MCP_MARK_EXIT, status);
    proxy->over = true;
    connection_wake(proxy->connection);
}

static void refuse(struct proxy *proxy, const char *message)
{
    add_remarks(proxy, span_of(message));
    proxy_end(proxy, EXIT_WEIR_FAILED, message);
}

static void on_opened(struct ticket *ticket, const struct net_verdict *verdict)
{
    struct proxy *proxy = CONTAINER_OF(ticket, struct proxy, opening);
    if (verdict->answer != NET_ALLOWED || !proxy->backend) {
        refuse(proxy, verdict->message);
        return;
    }
    struct gateway *gateway = proxy->connection->gateway;
    known_secrets_note(gateway, verdict);
    proxy->mediator =
        (struct mediator){gateway, to_server, to_client, remark, wake, !*proxy->server->scheme};
    mediator_open(&proxy->mediator, (struct conversation_settings){
                                        .server = proxy->server->name,
                                        .timeout = proxy->server->timeout,
                                        .sends_headers = *proxy->server->scheme,
                                        .has_pins = verdict->shown.size && verdict->shown.data[0],
                                    });
    connection_wake(proxy->connection);
}

/* The broker answers for a name that is unknown too, since it can say what to do about that. */
static void open_server(struct proxy *proxy, struct line line)
{
    struct gateway *gateway = proxy->connection->gateway;
    cleanup_arena struct arena arena = {0};
    bool fits = !line.start.size && line.text.size <= MAX_NAME_BYTES;
    const char *name = fits ? arena_span(&arena, line.text) : "";
    proxy->server = server_named(&gateway->setup.network, name);
    if (proxy->server &&
        !(proxy->backend = *proxy->server->scheme ? remote_new(proxy) : local_new(proxy))) {
        refuse(proxy, "weir: the gateway has no descriptors left for another MCP server");
        return;
    }
    proxy->opening.answer = on_opened;
    queue_message(&gateway->broker, MESSAGE_MCP_OPEN,
                  NUMBERS(ticket_take(gateway, &proxy->opening), proxy->connection->parent), name);
}

static bool can_take_more(const struct proxy *proxy)
{
    return !proxy->backend->is_full(proxy->backend) && !proxy_is_full(proxy) &&
           conversation_held_bytes(proxy->mediator.conversation) < MAX_MESSAGE_BYTES;
}

static bool next_line(struct proxy *proxy, struct line *line)
{
    struct stream *stream = &proxy->connection->stream;
    if (lines_next(&proxy->from_client, false, line))
        return true;
    queue_move(&proxy->from_client.waiting, &stream->in);
    return lines_next(&proxy->from_client, stream->ended, line);
}

static void take_messages(struct proxy *proxy)
{
    struct conversation *conversation = proxy->mediator.conversation;
    bool more = true;
    for (struct line line; can_take_more(proxy) && (more = next_line(proxy, &line));) {
        way_id way = ++proxy->last_way;
        if (line.start.size)
            conversation_too_long(conversation, way, true, line.start, line.text);
        else
            conversation_from_client(conversation, way, proxy->connection->parent, line.text, "");
    }
    if (proxy->connection->stream.ended)
        mediator_withdraw_all(&proxy->mediator);
    proxy->client_done |=
        !more && proxy->connection->stream.ended && !conversation_is_holding(conversation, 0);
    if (proxy->client_done)
        conversation_client_ended(conversation);
}

static void converse(struct proxy *proxy)
{
    struct backend *backend = proxy->backend;
    take_messages(proxy);
    bool was_stuck = !can_take_more(proxy);
    backend->advance(backend);
    if (was_stuck && can_take_more(proxy))
        connection_wake(proxy->connection);
    if (!connection_has_deadline(proxy->connection))
        connection_set_deadline(proxy->connection, TICK_MILLISECONDS);
}

/* Rules could not see what the client was about to be told. */
static void withhold(struct proxy *proxy)
{
    queue_clear(&proxy->unsettled);
    queue_clear(&proxy->fresh);
    proxy->over = false; /* an exit that was waiting has gone too */
    refuse(proxy, "weir: a result is withheld, since the history could not record it. Check that "
                  "its disk has room and that no other program locks it");
    proxy->mediator.has_reported = false;
}

static void on_settled(struct ticket *ticket, const struct net_verdict *verdict)
{
    struct proxy *proxy = CONTAINER_OF(ticket, struct proxy, settling);
    if (verdict->answer != NET_ALLOWED)
        withhold(proxy);
    queue_move(&proxy->connection->stream.out, &proxy->unsettled);
    connection_wake(proxy->connection);
}

static void pass_on(struct proxy *proxy)
{
    struct gateway *gateway = proxy->connection->gateway;
    if (proxy->settling.number || queue_size(&proxy->fresh) == 0)
        return;
    if (!proxy->mediator.has_reported) {
        queue_move(&proxy->connection->stream.out, &proxy->fresh);
        return;
    }
    proxy->mediator.has_reported = false;
    queue_move(&proxy->unsettled, &proxy->fresh);
    proxy->settling.answer = on_settled;
    queue_message(&gateway->broker, MESSAGE_MCP_SETTLE,
                  NUMBERS(ticket_take(gateway, &proxy->settling)), NULL);
}

static void serve(struct connection *connection)
{
    struct proxy *proxy = connection->state;
    struct line name;
    if (connection->stream.failed) {
        connection_cut(connection);
        return;
    }
    if (proxy->mediator.conversation && !proxy->over)
        converse(proxy);
    else if (!proxy->opening.answer && !proxy->over && next_line(proxy, &name))
        open_server(proxy, name);
    pass_on(proxy);
    if (proxy->over ? !proxy->settling.number : !proxy->opening.answer && connection->stream.ended)
        connection_finish(connection);
}

static void tick(struct connection *connection)
{
    struct proxy *proxy = connection->state;
    const struct backend *backend = proxy->backend;
    if (backend && backend->awaits_verdict && backend->awaits_verdict(backend))
        mediator_skip_tick(&proxy->mediator);
    else
        mediator_tick(&proxy->mediator);
}

static void release(struct connection *connection)
{
    struct proxy *proxy = connection->state;
    ticket_cancel(connection->gateway, &proxy->opening);
    ticket_cancel(connection->gateway, &proxy->settling);
    mediator_close(&proxy->mediator);
    if (proxy->backend)
        proxy->backend->free(proxy->backend);
    lines_free(&proxy->from_client);
    queue_clear(&proxy->fresh);
    queue_clear(&proxy->unsettled);
    free(proxy);
}

void proxy_start(struct connection *connection)
{
    static const struct protocol protocol = {serve, tick, release};
    struct proxy *proxy = allocate(sizeof *proxy);
    proxy->connection = connection;
    proxy->from_client.limit = MAX_MESSAGE_BYTES;
    connection_speak(connection, &protocol, proxy);
}
